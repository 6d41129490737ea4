"""`lmvcat.check_method`: whether a user's class keeps the contract that every method keeps."""

import copy
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lmvcat.contract.method import EpochCallback, Method, name_of
from lmvcat.contract.seeding import seeded_globally
from lmvcat.contract.supervision import Supervision
from lmvcat.data.dataset import Dataset
from lmvcat.data.folds import make_fold
from lmvcat.errors import FalseDeclarationError, InputError, explained
from lmvcat.methods.registry import as_method, find_method
from lmvcat.training.method import TorchMethod

_SEED, _ROUNDING = 3, 1e-4


def check_method(cls: type | str, /, **params: Any) -> None:
    """Train a method on made-up data, and raise `InputError` with the first check that it fails.

    Give `params` that train in a moment, such as `epochs=2`.
    """
    method = find_method(cls) if isinstance(cls, str) else as_method(cls)
    checks = _Checks(method, params)
    for check in checks.each():
        try:
            problem = check()
        except Exception as error:  # a user's method can raise anything
            name = check.__name__.replace("_", " ")
            raise InputError(
                f"{name_of(method)} raised an error in the check '{name}': {explained(error)}"
            ) from error
        if problem:
            raise InputError(f"{name_of(method)} {problem}")
    if checks.advice:
        print(checks.advice)


class _Stop(BaseException):
    """As a pruned trial's."""


class _Checks:
    """Each gives the end of a sentence on what is wrong, or None."""

    def __init__(self, method: type[Method], params: Mapping[str, Any]) -> None:
        self._method, self._params = method, params
        self._model = method(**params)
        rng = np.random.default_rng(0)
        cause = rng.normal(size=(160, 4))
        views = [cause @ rng.normal(size=(4, n)) + rng.normal(size=(160, n)) / 3 for n in (9, 6, 7)]
        self._fold = make_fold(Dataset(views, cause @ rng.normal(size=(4, 5)) > 0.7), 0.3, 0.3)
        self._epochs: list[int] = []
        self.advice: str | None = None

    def each(self) -> list[Callable[[], str | None]]:
        return [
            self.gives_scores,
            self.has_a_fixed_step_if_it_says_so,
            self.repeats_with_its_seed,
            self.ignores_hidden_labels,
            self.ignores_absent_views,
            self.scores_a_row_alone,
            self.starts_afresh,
            self.can_be_stopped,
            self.saves_and_loads,
            self.trains_with_no_validation_rows,
        ]

    def has_a_fixed_step_if_it_says_so(self) -> str | None:
        model = self._method(**self._params)
        if not isinstance(model, TorchMethod):
            return None
        model.supervision = supervision = Supervision(tests_fixed_step=True)
        try:
            self._fit(model)
        except FalseDeclarationError as error:
            return str(error).removeprefix(f"{name_of(self._method)} ")
        self.advice = supervision.advice
        return None

    def gives_scores(self) -> str | None:
        self._fit(self._model, on_epoch=lambda epoch, values: self._epochs.append(epoch))
        self._scores = scores = self._predict(self._model, self._fold.test)
        shape = len(self._fold.test), self._fold.test.n_labels
        if scores.shape != shape:
            return f"gives scores of the shape {scores.shape}, not rows x labels, {shape}."
        if not ((scores >= 0) & (scores <= 1)).all():
            return "gives scores that are not from 0 to 1. Squash them with a sigmoid."
        if self._epochs != sorted(set(self._epochs)):
            return f"reports the epochs {self._epochs}. They must rise."
        return None

    def repeats_with_its_seed(self) -> str | None:
        if self._differs(self._fit()):
            return "gives other scores with the same seed. Draw from a generator made from `seed`."
        return None

    def ignores_hidden_labels(self) -> str | None:
        train = copy.deepcopy(self._fold.train)
        labels, known = train.known_labels()
        train.labels = np.where(known, labels, np.float32(1))
        if self._differs(self._fit(train=train)):
            return "learns from hidden labels, which hold 0. Leave out those not in label_mask."
        return None

    def ignores_absent_views(self) -> str | None:
        parts = copy.deepcopy([self._fold.train, self._fold.validation, self._fold.test])
        for part in parts:
            for view, has_view in zip(part.views, part.view_mask.T, strict=True):
                view[~has_view] = 5
        if self._differs(self._fit(train=parts[0], validation=parts[1]), parts[2]):
            return "depends on what absent views hold. Leave out those that are not in view_mask."
        return None

    def scores_a_row_alone(self) -> str | None:
        alone = self._predict(self._model, self._fold.test.take(np.array([7])))
        if not np.allclose(alone, self._scores[[7]], atol=_ROUNDING):
            return "scores a row differently alone than among others. Use no statistic of a batch."
        return None

    def starts_afresh(self) -> str | None:
        if self._differs(self._fit(self._fit(train=self._fold.test))):
            return "keeps something of an earlier fit. Make all that it learns anew in `fit`."
        return None

    def can_be_stopped(self) -> str | None:
        def stop(epoch: int, values: Mapping[str, float]) -> None:
            raise _Stop

        try:
            self._fit(on_epoch=stop)
        except _Stop:
            return None
        return "swallows what on_epoch raises, so it cannot be pruned." if self._epochs else None

    def saves_and_loads(self) -> str | None:
        with tempfile.TemporaryDirectory() as folder:
            self._model.save(folder)
            if self._differs(self._method.load(folder)):
                return (
                    "gives other scores once it is saved and loaded. Keep all that it learns in "
                    "self.arrays, or in self.network."
                )
        return None

    def trains_with_no_validation_rows(self) -> str | None:
        """Check that `fit` works with no validation rows, as `refit` calls it."""
        with seeded_globally(_SEED):
            model = self._method(**self._params)
            model.fit(self._fold.train, None, seed=_SEED)
        is_finite = np.isfinite(self._predict(model, self._fold.test)).all()
        return None if is_finite else "gives NaN or infinity where `fit` gets validation=None."

    def _fit(
        self,
        model: Method | None = None,
        train: Dataset | None = None,
        validation: Dataset | None = None,
        on_epoch: EpochCallback = lambda epoch, values: None,
    ) -> Method:
        model, fold = model or self._method(**self._params), self._fold
        parts = copy.deepcopy((train or fold.train, validation or fold.validation))
        with seeded_globally(_SEED):
            model.fit(*parts, seed=_SEED, on_epoch=on_epoch)
        return model

    def _predict(self, model: Method, data: Dataset) -> np.ndarray:
        """Predict with the labels blanked, as a study does."""
        blind = copy.deepcopy(data)
        blind.labels, blind.label_mask = map(np.zeros_like, data.known_labels())
        return np.array(model.predict_scores(blind))

    def _differs(self, model: Method, data: Dataset | None = None) -> bool:
        scores = self._predict(model, data or self._fold.test)
        return not np.allclose(scores, self._scores, atol=_ROUNDING)

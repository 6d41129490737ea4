"""The training loop that the comparison methods share, on all views or on the best one."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import PositiveInt

from lmvcat.contract.method import EpochCallback, Method, check_fit_inputs, check_overflow
from lmvcat.data.dataset import Dataset
from lmvcat.errors import DivergedError, InputError
from lmvcat.methods.shallow.features import Arrays, Scaling, Views, apply_pca, learn_pca
from lmvcat.metrics import default_metric, epoch_metrics, evaluate
from lmvcat.settings import Settings
from lmvcat.spellings import PatienceOrZero

SCALINGS = {"choices": ["none", "standard", "root"]}


class BaselineParams(Settings):
    scaling: Scaling = "root"
    """What is done to each feature first: nothing, a z-score, or a signed square root."""
    epochs: PositiveInt = 30
    """The most rounds of the solver. The round with the best validation AP is kept."""
    patience: PatienceOrZero = 5
    """Stop after this many rounds without a better validation AP; 0 or null never stops early."""


class PcaParams(BaselineParams):
    components: PositiveInt = 100
    """The most principal components kept of each view."""
    unit_rows: bool = True
    """Scale each row of a reduced view to length 1. If false, only the mean square is 1."""


class Iterate(NamedTuple):
    """A solver's state after one round. The solver must not change these arrays later."""

    weights: Arrays
    loss: float


Solver = Iterator[Iterate]


@dataclass
class _Run:
    """One solver, and the iterate of it that would be kept."""

    solver: Solver
    weights: Arrays
    merit: float = -np.inf
    epoch: int = 0


class Baseline(Method):
    """A method that prepares its views once and then improves its weights round by round.

    Targets are n x c, with +1 for yes, -1 for no and 0 for unknown.
    """

    holds_training_data = False

    @abstractmethod
    def solve(self, views: Views, targets: np.ndarray, rng: np.random.Generator) -> Solver:
        """Yield the weights and the loss after each round."""

    def solvers(self, views: Views, targets: np.ndarray, rng: np.random.Generator) -> list[Solver]:
        """Return one solver, or several rivals that advance together."""
        return [self.solve(views, targets, rng)]

    @abstractmethod
    def scores(self, views: Views, weights: Arrays) -> np.ndarray:
        """Return scores in [0, 1] from one iterate's weights."""

    @classmethod
    def chooses_by_default_metric(cls, params: Mapping[str, Any]) -> bool:
        return params.get("epochs") != 1

    def learn_preparation(self, train: Dataset, rng: np.random.Generator) -> Arrays:
        return learn_pca(train, self.params.scaling, self.params.components, rng)

    def prepare(self, data: Dataset, arrays: Arrays) -> Views:
        return apply_pca(data, self.params.scaling, arrays, unit=self.params.unit_rows)

    def fit(
        self,
        train: Dataset,
        validation: Dataset | None = None,
        *,
        seed: int = 0,
        on_epoch: EpochCallback | None = None,
    ) -> Self:
        labels, known = train.known_labels()
        check_fit_inputs(train, validation, seed)
        rng = np.random.default_rng(seed)
        preparation = self.learn_preparation(train, rng)
        views = self.prepare(train, preparation)
        targets = np.where(known, 2.0 * labels - 1, 0).astype(np.float64)
        runs = [_Run(solver, {}) for solver in self.solvers(views, targets, rng)]
        metric = default_metric(train.n_labels)
        if validation is None or _has_one_class(validation):
            self._advance(runs, None, metric, on_epoch)
            if len(runs) > 1:
                for run in runs:
                    run.merit = self._measure(run.weights, views, train)[metric]
        else:
            held_out = self._prepare_new(validation, preparation), validation
            self._advance(runs, held_out, metric, on_epoch)
        best = max(runs, key=lambda run: run.merit)
        arrays = {**preparation, **best.weights, "epoch_kept": np.array(best.epoch)}
        # In the order that loading gives, since the order decides how products are rounded.
        self.arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        self.remember(train)
        return self

    def predict_scores(self, data: Dataset) -> np.ndarray:
        self.check(data)
        return self.scores(self._prepare_new(data, self.arrays), self.arrays)

    def diagnostics(self) -> dict[str, Any]:
        names = ("epoch_kept", "view_weights")
        return {name: self.arrays[name].tolist() for name in names if name in self.arrays}

    def _prepare_new(self, data: Dataset, arrays: Arrays) -> Views:
        with np.errstate(all="ignore"):
            views = self.prepare(data, arrays)
        for features in views.features:
            check_overflow(features)
        return views

    def _advance(
        self,
        runs: list[_Run],
        held_out: tuple[Views, Dataset] | None,
        metric: str,
        on_epoch: EpochCallback | None,
    ) -> None:
        patience = self.params.patience or self.params.epochs
        for epoch in range(1, self.params.epochs + 1):
            reports = []
            for run in runs:
                if epoch - run.epoch > patience:
                    continue
                weights, loss = self._next_iterate(run.solver, epoch)
                values = {} if held_out is None else self._measure(weights, *held_out)
                if held_out is None or values[metric] > run.merit:
                    run.weights, run.merit, run.epoch = weights, values.get(metric, 0), epoch
                reports.append({**values, "loss": float(loss)})
            if not reports:
                return
            if on_epoch is not None:
                on_epoch(epoch, max(reports, key=lambda values: values.get(metric, 0)))

    def _next_iterate(self, solver: Solver, epoch: int) -> Iterate:
        try:
            with np.errstate(all="ignore"):  # reported below, once
                iterate = next(solver)
        except np.linalg.LinAlgError as error:
            raise self._diverged(f"in epoch {epoch} ({error})") from None
        finite_weights = all(np.isfinite(array).all() for array in iterate.weights.values())
        if not (finite_weights and np.isfinite(iterate.loss)):
            raise self._diverged(f"in epoch {epoch}")
        return iterate

    def _measure(self, weights: Arrays, views: Views, data: Dataset) -> dict[str, float]:
        scores = self.scores(views, weights)
        if not np.isfinite(scores).all():
            raise self._diverged("in its scores")
        return evaluate(scores, *data.known_labels(), metrics=epoch_metrics(data.n_labels))

    def _diverged(self, where: str) -> DivergedError:
        return DivergedError(
            f"{self.title} reached NaN or infinity {where}. Move its parameters nearer to the "
            "defaults."
        )


def _has_one_class(data: Dataset) -> bool:
    """Whether its only label has one value, so that no metric can tell rounds apart."""
    labels, known = data.known_labels()
    return data.n_labels == 1 and np.ptp(labels[known]) == 0


class SingleViewParams(PcaParams):
    view: PositiveInt | None = None
    """The one view to use, counted from 1. By default, the one with the best validation AP."""


class SingleView(Baseline):
    """Trains on the rows that have the view, and scores the others as the view's mean."""

    @abstractmethod
    def view_scores(self, features: np.ndarray, weights: Arrays) -> np.ndarray:
        """Return scores in [0, 1] from one view."""

    @classmethod
    def chooses_by_default_metric(cls, params: Mapping[str, Any]) -> bool:
        return params.get("view") is None or super().chooses_by_default_metric(params)

    def solvers(self, views: Views, targets: np.ndarray, rng: np.random.Generator) -> list[Solver]:
        # A stream for each view, so that a view trains alike alone and among its rivals.
        streams = rng.spawn(len(views.features))
        solvers = []
        for index, (rows, features) in enumerate(views.present_rows()):
            if self.params.view in (None, index + 1) and targets[rows].any():
                view = Views([features], np.ones((len(rows), 1), bool))
                solvers.append(_tagged(self.solve(view, targets[rows], streams[index]), index))
        if not solvers:
            raise InputError(
                f"view is {self.params.view}, but no labelled training row has that view. The "
                f"data has {len(views.features)}; choose another, or leave view out."
            )
        return solvers

    def scores(self, views: Views, weights: Arrays) -> np.ndarray:
        return self.view_scores(views.features[int(weights["view_index"])], weights)

    def diagnostics(self) -> dict[str, Any]:
        if self.signature is None:
            return {}
        name = self.signature.view_names[int(self.arrays["view_index"])]
        return {**super().diagnostics(), "view_kept": name}


def _tagged(solver: Solver, index: int) -> Solver:
    for weights, loss in solver:
        yield Iterate({**weights, "view_index": np.array(index)}, loss)

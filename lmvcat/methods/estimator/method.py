"""Any class with scikit-learn's `fit` and `predict_proba` as a method."""

import inspect
import logging
import sys
from contextlib import nullcontext, suppress
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from lmvcat.contract.method import name_of
from lmvcat.contract.saved import read_description
from lmvcat.contract.seeding import seeded_globally
from lmvcat.contract.source import own_code
from lmvcat.data.dataset import Dataset
from lmvcat.errors import DivergedError, InputError, explained
from lmvcat.methods.estimator import stored
from lmvcat.methods.estimator.base import SideBySide, TableMethod, Target, targets, thread_count
from lmvcat.methods.estimator.keywords import constraints_of, keywords_of
from lmvcat.methods.estimator.libraries import is_installed, package_of, public_module, versions_of

logger = logging.getLogger("lmvcat")

_PASSED_ON = ("search_space", "ablations", "title", "revision", "holds_training_data", "uses_gpu")
_NO_ESTIMATORS = {"lmvcat", "orchestrator", "numpy", *sys.stdlib_module_names}
# These would print a line for every tree of every label, and CatBoost would write a folder.
_QUIET: dict[str, dict[str, Any]] = {
    "lightgbm": {"verbose": -1},
    "catboost": {"logging_level": "Silent", "allow_writing_files": False},
}
# Keywords that mean the same. CatBoost refuses two of a kind.
_SYNONYMS = {
    "random_state": ("random_seed",),
    "logging_level": ("verbose", "silent", "verbose_eval"),
}
_ON_GPU = {"xgboost": {"device": "cuda"}, "catboost": {"task_type": "GPU"}}


class Estimator(TableMethod):
    """One fitted classifier for each label, or one for all classes."""

    classifier: ClassVar[type]
    is_installed: ClassVar[bool]
    """If so it is like a built-in method: its source is in no key and no study's folder."""
    packages: ClassVar[frozenset[str]]
    """Those of its class, its base classes and, for a user's, what its code imports."""

    fitted: list[Any]

    @classmethod
    def library_versions(cls) -> dict[str, str]:
        users = set() if cls.is_installed else {package_of(cls.__module__)}
        return versions_of(cls.packages - users)

    @classmethod
    def gpu_keywords(cls) -> dict[str, str]:
        """Return the keywords that put its library on a GPU, where those are known."""
        return _ON_GPU.get(package_of(cls.__module__), {})

    def layout(self, train: Dataset) -> SideBySide:
        """Make a view NaN only if every label learns from rows with it and rows without it.

        A classifier that never met a NaN sends it down a fixed branch, which is far worse than the
        mean.
        """
        as_nan = np.full(len(train.views), _accepts_nan(self._unfitted(0)))
        for target in targets(train) if as_nan.any() else ():
            has_view = train.view_mask[target.rows]
            as_nan &= has_view.any(axis=0) & ~has_view.all(axis=0)
        return SideBySide.fit(train, "none", as_nan)

    def learn(self, table: np.ndarray, train: Dataset, seed: int) -> dict[str, np.ndarray]:
        from joblib import parallel_config

        fitted, scorer = [], np.full(train.n_labels, -1)
        has_seed = "random_state" in self.Params.model_fields
        with (
            parallel_config("threading", n_jobs=thread_count()),
            nullcontext() if has_seed else seeded_globally(seed),
        ):
            for number, target in enumerate(targets(train)):
                fitted.append(self._fitted(table, target, train, seed))
                scorer[target.labels] = number
                self.on_progress()
        self.fitted = fitted
        return {"scorer": scorer}

    def _fitted(self, table: np.ndarray, target: Target, train: Dataset, seed: int) -> Any:
        model = self._unfitted(seed)
        try:
            model.fit(table[target.rows], target.values)
        except Exception as error:
            is_librarys = package_of(type(error).__module__).lstrip("_") in _QUIET
            if not (is_librarys or isinstance(error, ValueError | TypeError)):
                raise
            first = train.label_names[target.labels[0]]
            what = "the classes" if len(target.labels) > 1 else f"the label '{first}'"
            raise InputError(
                f"{self.classifier.__name__} cannot learn {what} from {len(target.rows):,} rows "
                f"({explained(error)}). Change its parameters, or use another method."
            ) from error
        return model

    def _unfitted(self, seed: int) -> Any:
        ours = {"random_state": seed}
        if not constraints_of(self.classifier):  # scikit-learn's own follow `parallel_config`
            ours |= dict.fromkeys(("n_jobs", "thread_count"), thread_count())
        ours = {name: value for name, value in ours.items() if name in self.Params.model_fields}
        quiet = _QUIET.get(package_of(self.__module__), {}) if self.is_installed else {}
        given = self.params.arguments()
        unset = {
            name: value
            for name, value in (quiet | ours).items()
            if all(given.get(keyword) is None for keyword in (name, *_SYNONYMS.get(name, ())))
        }
        return self.classifier(**(given | unset))

    def score(self, table: np.ndarray) -> np.ndarray:
        scores = np.tile(self.arrays["frequency"], (len(table), 1))
        for number, model in enumerate(self.fitted if len(table) else ()):
            labels = np.flatnonzero(self.arrays["scorer"] == number)
            given, shape = np.asarray(model.predict_proba(table)), (len(table), max(len(labels), 2))
            if given.shape != shape:
                raise InputError(
                    f"{self.classifier.__name__}.predict_proba gave the shape {given.shape}, not "
                    f"{shape}. Give a column for each class, in ascending order."
                )
            scores[:, labels] = given[:, -len(labels) :]
        if not np.isfinite(scores).all():
            raise DivergedError(f"{self.classifier.__name__} predicts NaN or infinity.")
        # Only rounding is mended, so that a study still refuses what is no probability.
        return np.where(abs(scores - 0.5) < 0.5 + 1e-6, scores.clip(0, 1), scores)

    def state(self) -> dict[str, np.ndarray]:
        if not self.arrays:
            return {}
        content = stored.to_bytes(self.fitted, self.classifier, self.packages)
        return self.arrays | {"skops": np.frombuffer(content, np.uint8)}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.arrays = {name: array for name, array in state.items() if name != "skops"}
        self.fitted = stored.from_bytes(state["skops"].tobytes(), self.classifier, self.packages)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        description = read_description(Path(path))
        if cls.is_installed and description.method != name_of(cls):
            raise InputError(
                f"{path} holds a '{description.method}' model, not a '{name_of(cls)}' one."
            )
        present = cls.library_versions()
        for name, version in description.versions.items():
            if present.get(name, version) != version:
                logger.warning(
                    "%s was saved with %s %s, and this is %s, so its scores may be wrong. Train it "
                    "again, or install that version.",
                    *(path, name, version, present[name]),
                )
        return super().load(path)


def _accepts_nan(model: Any) -> bool:
    with suppress(AttributeError):  # it has no tags
        return bool(model.__sklearn_tags__().input_tags.allow_nan)
    return False


def is_classifier_class(found: object) -> bool:
    return inspect.isclass(found) and all(hasattr(found, name) for name in ("fit", "predict_proba"))


def method_of_classifier(classifier: type) -> type[Estimator]:
    if is_installed(classifier):
        return _of_library(classifier)
    members = {name: getattr(classifier, name) for name in _PASSED_ON if hasattr(classifier, name)}
    members |= {"__module__": classifier.__module__, "is_installed": False}
    return _subclass(classifier, members, own_code(classifier).packages | {"sklearn"})


@cache
def _of_library(classifier: type) -> type[Estimator]:
    members = {"__module__": __name__, "is_installed": True, "title": classifier.__name__}
    method = _subclass(classifier, members, frozenset())
    method.__module__ = public_module(classifier)  # only now, or its source would be hashed
    return method


def _subclass(classifier: type, members: dict[str, Any], used: frozenset[str]) -> type[Estimator]:
    packages = used | {package_of(base.__module__) for base in classifier.__mro__}
    members |= {"classifier": classifier, "packages": packages - _NO_ESTIMATORS}
    members |= {"__qualname__": classifier.__qualname__, "Params": keywords_of(classifier)}
    # Only the classes that accept NaN ever got a wrong table, so the others keep their trials.
    with suppress(Exception):  # its constructor may need arguments
        if hasattr(classifier, "__sklearn_tags__") and _accepts_nan(classifier()):
            members["revision"] = members.get("revision", Estimator.revision) + 1
    return type(classifier.__name__, (Estimator,), members)

"""A weighted mean of several models' scores: choosing the weights, and saving the whole."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from lmvcat.atomic import remove, replacing
from lmvcat.contract.method import EpochCallback, Method
from lmvcat.contract.saved import DESCRIPTION_FILE
from lmvcat.data.dataset import Dataset
from lmvcat.errors import InputError
from lmvcat.metrics import evaluate
from lmvcat.settings import Settings

ROUNDS = 20
FEW_ROWS, RESAMPLES = 500, 8
_TIE = 1e-12  # sums of the same terms differ by their rounding
_MEMBERS_FOLDER = "ensemble_members"


def ensemble_weights(
    scores: Sequence[np.ndarray],
    labels: np.ndarray,
    known: np.ndarray,
    metric: str | Callable[..., float],
) -> np.ndarray:
    """On few rows a greedy choice follows their noise, so it is averaged over resamples of them."""
    if len(labels) >= FEW_ROWS:
        return greedy_weights(scores, labels, known, metric)
    resamples = np.random.default_rng(0).integers(len(labels), size=(RESAMPLES, len(labels)))
    each = [
        greedy_weights([own[rows] for own in scores], labels[rows], known[rows], metric)
        for rows in resamples
    ]
    return np.mean(each, axis=0)


def greedy_weights(
    scores: Sequence[np.ndarray],
    labels: np.ndarray,
    known: np.ndarray,
    metric: str | Callable[..., float],
) -> np.ndarray:
    """Add the member that most helps the running mean, with replacement, and keep the best round
    (Caruana et al., 2004). Members that tie share the round, so their order does not matter."""

    def merit(mean: np.ndarray) -> float:
        if callable(metric):
            return float(np.nan_to_num(metric(mean, labels, known)))
        return float(np.nan_to_num(evaluate(mean, labels, known, metrics=[metric])[metric]))

    counts, total = np.zeros(len(scores)), np.zeros(labels.shape)
    rounds = []
    for size in range(1, ROUNDS + 1):
        merits = np.array([merit((total + own) / size) for own in scores])
        chosen = np.flatnonzero(merits >= merits.max() - _TIE).tolist()
        counts[chosen] += 1 / len(chosen)
        total += np.mean([scores[member] for member in chosen], axis=0)
        rounds.append((merit(total / size), counts / size))
    best = max(value for value, _ in rounds)
    return next(weights for value, weights in rounds if value >= best - _TIE)


def blended(weights: Iterable[float], scores: Iterable[np.ndarray]) -> np.ndarray:
    terms = [w * np.asarray(own, np.float64) for w, own in zip(weights, scores, strict=True)]
    return np.sum(terms, axis=0).clip(0, 1)  # rounding can pass 1


class EnsembleParams(Settings):
    weights: dict[str, float]
    """Each member's label in its study, with its weight."""
    methods: list[str]
    """Each member's registered name, or its module:Class."""


class Ensemble(Method):
    """What `lmvcat-sweep refit` makes of a study's ensemble. `load_model` opens its members."""

    registered_name = "ensemble"
    Params = EnsembleParams
    members: Sequence[Method] = ()

    def fit(
        self,
        train: Dataset,
        validation: Dataset | None = None,
        *,
        seed: int = 0,
        on_epoch: EpochCallback | None = None,
    ) -> Self:
        raise InputError("An ensemble is trained by `lmvcat-sweep refit`, from its study.")

    def predict_scores(self, data: Dataset) -> np.ndarray:
        self.check(data)
        scores = (member.predict_scores(data) for member in self.members)
        return blended(self.params.weights.values(), scores)

    def state(self) -> dict[str, np.ndarray]:
        return {"weights": np.array(list(self.params.weights.values()))}

    def member_folders(self, folder: Path) -> list[Path]:
        return self._numbered(folder / _MEMBERS_FOLDER)

    def save(self, path: str | PathLike[str]) -> None:
        with self.saving(Path(path)) as folders:
            for member, folder in zip(self.members, folders, strict=True):
                member.save(folder)

    @contextmanager
    def saving(self, folder: Path) -> Iterator[list[Path]]:
        """Yields a path for each member. An earlier model stays whole until all are written."""
        with replacing(folder / _MEMBERS_FOLDER) as temporary:
            temporary.mkdir()
            yield self._numbered(temporary)
            remove(folder / DESCRIPTION_FILE)  # so that its weights never meet the new members
            remove(folder / _MEMBERS_FOLDER)
        super().save(folder)

    def _numbered(self, folder: Path) -> list[Path]:
        return [folder / str(number) for number in range(1, len(self.params.weights) + 1)]

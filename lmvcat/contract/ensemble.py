"""A weighted mean of several models' scores, saved as a whole."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from lmvcat.atomic import remove, replacing
from lmvcat.contract.method import Method
from lmvcat.contract.saved import DESCRIPTION_FILE
from lmvcat.data.dataset import Dataset
from lmvcat.errors import InputError
from lmvcat.settings import Settings

_MEMBERS_FOLDER = "ensemble_members"


def blended(weights: Iterable[float], scores: Iterable[np.ndarray]) -> np.ndarray:
    members = zip(weights, scores, strict=True)
    terms = [weight * np.asarray(member_scores, np.float64) for weight, member_scores in members]
    return np.sum(terms, axis=0).clip(0, 1)  # rounding can pass 1


class EnsembleParams(Settings):
    weights: dict[str, float]
    """Each member's label in its study, with its weight."""
    methods: list[str]
    """Each member's registered name, or its module:Class."""


class Composite(Method):
    """A model that predicts through others."""

    members: Sequence[Method] = ()


class Ensemble(Composite):
    """What `lmvcat-sweep refit` makes of a study's ensemble. `load_model` opens its members."""

    registered_name = "ensemble"
    Params = EnsembleParams

    def fit(self, *arguments: object, **keywords: object) -> Self:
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
        """Yield a path for each member. An earlier model stays whole until all are written."""
        with replacing(folder / _MEMBERS_FOLDER) as temporary:
            temporary.mkdir()
            yield self._numbered(temporary)
            remove(folder / DESCRIPTION_FILE)  # so that its weights never meet the new members
            remove(folder / _MEMBERS_FOLDER)
        super().save(folder)

    def _numbered(self, folder: Path) -> list[Path]:
        return [folder / str(number) for number in range(1, len(self.params.weights) + 1)]

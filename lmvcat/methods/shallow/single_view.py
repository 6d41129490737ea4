"""Running a single-view method on every view, to keep the best."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import PositiveInt

from lmvcat.errors import InputError
from lmvcat.methods.shallow.baseline import Baseline, Iterate, PcaParams, Solver
from lmvcat.methods.shallow.features import Arrays, Views


class SingleViewParams(PcaParams):
    view: PositiveInt | None = None
    """The one view to use, counted from 1. By default, the one with the best validation AP."""


class SingleView(Baseline):
    """Trains on the rows that have the view, and scores the others as the view's mean."""

    @abstractmethod
    def solve_view(
        self, features: np.ndarray, targets: np.ndarray, rng: np.random.Generator
    ) -> Solver:
        """Return the solver for one view's present rows."""

    @abstractmethod
    def view_scores(self, features: np.ndarray, weights: Arrays) -> np.ndarray:
        """Scores in [0, 1] from one view."""

    @classmethod
    def chooses_by_default_metric(cls, params: Mapping[str, Any]) -> bool:
        return params.get("view") is None or super().chooses_by_default_metric(params)

    def solvers(self, views: Views, targets: np.ndarray, rng: np.random.Generator) -> list[Solver]:
        # A stream for each view, so that a view trains alike alone and among its rivals.
        streams = rng.spawn(len(views.features))
        solvers = [
            _tagged(self.solve_view(features, targets[rows], streams[index]), index)
            for index, (rows, features) in enumerate(views.present_rows())
            if self.params.view in (None, index + 1) and targets[rows].any()
        ]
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

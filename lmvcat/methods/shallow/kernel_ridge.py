"""Kernel ridge regression on incomplete views, which fills the hidden labels and solves again."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from lmvcat.contract.method import EpochCallback, Method
from lmvcat.data import memory
from lmvcat.data.dataset import Dataset
from lmvcat.data.scaling import BLOCK_CELLS, Scaling
from lmvcat.errors import DivergedError, InputError
from lmvcat.methods.shallow.label_fill import explain_residuals
from lmvcat.methods.shallow.numerics import softplus
from lmvcat.methods.shallow.view_kernel import BLOCK, ViewKernel, blocks
from lmvcat.metrics import default_metric, epoch_metrics, evaluate
from lmvcat.settings import Settings

_FEWEST_LANDMARKS = 50  # that are worth advising
_JITTER = 0.01  # on the landmarks' own kernel, which centring makes singular
_SHARPNESS = 50


class KernelRidgeParams(Settings):
    scaling: Scaling = "power"
    """What is done to each view first, as for LMVCAT."""
    gamma: PositiveFloat = 2.5
    """A view's kernel is exp(-gamma x squared distance / the training rows' mean of that)."""
    ridge: PositiveFloat = 1.0
    """The penalty of the first solve."""
    second_ridge: PositiveFloat = 0.5
    """The penalty of the second solve, as a multiple of `ridge`."""
    epochs: Annotated[int, Field(ge=1, le=2)] = 2
    """The number of solves: 1 fills no labels. The one with the best validation AP is kept."""
    landmarks: PositiveInt = 5000
    """The most kernel columns. With more training rows, a random sample approximates the rest."""


class KernelRidge(Method):
    """Scores are the labels' frequencies plus kernel @ weights."""

    registered_name = "kernel_ridge"
    title = "Kernel ridge"
    Params = KernelRidgeParams
    search_space: ClassVar = {
        "scaling": {"choices": ["power", "zscore", "none"]},
        "gamma": {"low": 0.5, "high": 5.0, "log": True},
        "ridge": {"low": 0.3, "high": 10.0, "log": True},
    }

    @classmethod
    def chooses_by_default_metric(cls, params: Mapping[str, Any]) -> bool:
        return params.get("epochs") != 1

    def fit(
        self,
        train: Dataset,
        validation: Dataset | None = None,
        *,
        seed: int = 0,
        on_epoch: EpochCallback | None = None,
    ) -> Self:
        labels, known = train.known_labels()
        if seed < 0:
            raise InputError(f"seed must be 0 or more, not {seed}.")
        params, n_rows = self.params, len(train)
        landmarks = np.sort(np.random.default_rng(seed).permutation(n_rows)[: params.landmarks])
        _require_memory(train, len(landmarks))
        kernel = ViewKernel.fit(train, landmarks, params.scaling, params.gamma)
        matrix = np.empty((n_rows, len(landmarks)), np.float32)
        for block in blocks(n_rows):
            matrix[block] = kernel.rows(train, block)
        frequency = ((labels == 1) & known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        solver = _Exact(matrix) if len(landmarks) == n_rows else _Nystrom(matrix, landmarks)
        self.remember(train)
        best, kept = -np.inf, {}
        for epoch, weights in enumerate(self._solves(solver, labels, known, frequency), 1):
            learned = {"frequency": frequency, "weights": weights, "epoch_kept": np.array(epoch)}
            self.arrays = {
                k: np.asarray(a, order="C") for k, a in (kernel.arrays | learned).items()
            }
            values = {}
            if validation is not None:
                scores = self.predict_scores(validation)
                metrics = epoch_metrics(train.n_labels)
                values = evaluate(scores, *validation.known_labels(), metrics=metrics)
            merit = values.get(default_metric(train.n_labels), best)
            if not merit < best:  # one that is undefined keeps the later solve too
                best, kept = merit, self.arrays
            if on_epoch:
                on_epoch(epoch, values)
        self.arrays = kept
        return self

    def predict_scores(self, data: Dataset) -> np.ndarray:
        self.check(data)
        kernel = ViewKernel(self.arrays, self.params.gamma)
        scores = [kernel.rows(data, block) @ self.arrays["weights"] for block in blocks(len(data))]
        return _soft_clip(self.arrays["frequency"] + np.vstack(scores))

    def diagnostics(self) -> dict[str, Any]:
        return {"epoch_kept": int(self.arrays["epoch_kept"])} if self.arrays else {}

    def _solves(
        self, solver: "_Exact | _Nystrom", labels: np.ndarray, known: np.ndarray, mean: np.ndarray
    ) -> Iterator[np.ndarray]:
        """The weights of each solve, landmarks x labels. All other arrays are rows x labels."""
        centred = known * (labels - mean)
        # A hidden entry counts as 0, so the known ones are scaled up to leave the mean unbiased.
        targets = centred * len(known) / np.maximum(known.sum(axis=0), 1)
        weights = solver.solve(targets, self.params.ridge)
        yield weights
        if self.params.epochs == 2:
            if not known.all():
                left_out = solver.leave_one_out(targets, weights)
                guesses = mean + left_out + explain_residuals(centred, known, left_out)
                targets = np.where(known, centred, guesses.clip(0, 1) - mean)
            yield solver.solve(targets, self.params.ridge * self.params.second_ridge)


def peak_bytes(train: Dataset, landmarks: int) -> float:
    """About the most that `fit` holds at once, beside the data."""
    n_rows, n_labels, block = len(train), train.n_labels, min(len(train), BLOCK)
    present, dims = train.view_mask.sum(axis=0), np.array(train.view_dims, float)
    points = 4 * dims * present * landmarks / n_rows  # each view's, which the model keeps
    # A view's rows are copied to fit its scaler, while the points of the earlier views are held.
    working = np.minimum(dims * present, BLOCK_CELLS)
    scaling = (points.cumsum() - points + 4 * dims * present + 12 * working).max()
    scoring = 12 * working.max() + 12 * block * landmarks
    nystrom = max(28 * landmarks, 16 * landmarks + 24 * block)
    solving = landmarks * (20 * landmarks if landmarks == n_rows else nystrom)
    solving += n_labels * (64 * n_rows + 48 * min(n_labels, n_rows // 2))
    return max(scaling, points.sum() + 4 * n_rows * landmarks + max(scoring, solving))


def _require_memory(train: Dataset, landmarks: int) -> None:
    free, needed = memory.free_bytes(), peak_bytes(train, landmarks)
    if needed <= free:
        return
    most = bisect_right(range(1, landmarks), 0.9 * free, key=lambda n: peak_bytes(train, n))
    if most >= _FEWEST_LANDMARKS:
        fix = f"Use at most {most} landmarks"
    else:
        widest = train.view_names[np.argmax(train.view_dims)]
        fix = f"Fewer would not do. Use fewer rows, labels or features ('{widest}' has the most)"
    raise InputError(
        f"kernel_ridge on {len(train):,} rows of {sum(train.view_dims):,} features with "
        f"{landmarks:,} `landmarks` would need {needed / 1e9:,.1f} GB of memory, and "
        f"{free / 1e9:,.1f} GB is free. {fix}, or a larger machine."
    )


class _Exact:
    """Every training row is a landmark: weights = (kernel + ridge I)^-1 targets."""

    def __init__(self, kernel: np.ndarray) -> None:
        self._kernel = kernel

    def solve(self, targets: np.ndarray, ridge: float) -> np.ndarray:
        from scipy.linalg import cho_solve

        system = self._kernel.T.astype(np.float64)
        system[np.diag_indices_from(system)] += ridge
        self._factor = _cholesky(system)
        return cho_solve((self._factor, True), targets, check_finite=False)

    def leave_one_out(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return each row's scores under the last solve, had that row not been in it."""
        from scipy.linalg.lapack import dtrtri

        inverse = dtrtri(self._factor, lower=True)[0]
        return targets - weights / np.einsum("ij,ij->j", inverse, inverse)[:, None]


class _Nystrom:
    """With C the kernel's columns, and W their own rows: (C'C + ridge W) weights = C' targets."""

    def __init__(self, columns: np.ndarray, landmarks: np.ndarray) -> None:
        self._columns, self._landmarks = columns, landmarks
        self._gram = np.zeros((len(landmarks), len(landmarks)))
        for _, rows in self._blocks():
            self._gram += rows.T @ rows

    def solve(self, targets: np.ndarray, ridge: float) -> np.ndarray:
        from scipy.linalg import cho_solve

        system = self._gram + ridge * self._columns[self._landmarks]
        system[np.diag_indices_from(system)] += ridge * _JITTER
        self._factor = _cholesky(system.T)
        pull = sum(rows.T @ targets[block] for block, rows in self._blocks())
        return cho_solve((self._factor, True), pull, check_finite=False)

    def leave_one_out(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        from scipy.linalg import solve_triangular

        scores = np.empty_like(targets)
        for block, rows in self._blocks():
            residuals = targets[block] - rows @ weights
            whitened = solve_triangular(self._factor, rows.T, lower=True, check_finite=False)
            leverage = np.einsum("ij,ij->j", whitened, whitened)[:, None]
            scores[block] = targets[block] - residuals / (1 - leverage)
        return scores

    def _blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield blocks of rows in float64, since C'C squares the condition number."""
        for block in blocks(len(self._columns)):
            yield block, self._columns[block].astype(np.float64)


def _cholesky(matrix: np.ndarray) -> np.ndarray:
    """Return the lower factor, in place if `matrix` is in Fortran order."""
    from scipy.linalg import cholesky

    try:
        return cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        raise DivergedError("The kernel is singular at this ridge. Raise `ridge`.") from None


def _soft_clip(scores: np.ndarray) -> np.ndarray:
    """Into [0, 1]. A plain clip would tie all scores beyond an end, and lose their ranking."""
    nearest = np.minimum(scores, 1 - scores)
    inside = softplus(_SHARPNESS * nearest) / _SHARPNESS
    return np.where(scores <= 0.5, inside, 1 - inside)

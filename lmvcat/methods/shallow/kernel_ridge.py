"""Kernel ridge regression on incomplete views, which fills the hidden labels and solves again."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from lmvcat.contract.method import EpochCallback, Method, check_fit_inputs, check_overflow
from lmvcat.data import memory
from lmvcat.data.dataset import Dataset
from lmvcat.data.scaling import BLOCK_CELLS, Scaler, Scaling, row_blocks
from lmvcat.errors import DivergedError, InputError
from lmvcat.methods.shallow.numerics import Quadratic, inner, softplus
from lmvcat.metrics import default_metric, epoch_metrics, evaluate
from lmvcat.settings import Settings

_FEWEST_LANDMARKS = 50  # that are worth advising
_JITTER = 0.01  # on the landmarks' own kernel, which centring makes singular
_SHARPNESS = 50

BLOCK = 2048  # rows

_PENALTY = 10
_STEPS = 60
_TOLERANCE = 1e-6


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
        check_fit_inputs(train, validation, seed)
        params, n_rows = self.params, len(train)
        landmarks = np.sort(np.random.default_rng(seed).permutation(n_rows)[: params.landmarks])
        _require_memory(train, len(landmarks))
        kernel = ViewKernel.fit(train, landmarks, params.scaling, params.gamma)
        matrix = np.empty((n_rows, len(landmarks)), np.float32)
        for block in blocks(n_rows):
            matrix[block] = kernel.rows(train, block)
        frequency = train.label_frequencies()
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
        """Yield each solve's weights, landmarks x labels. The other arrays are rows x labels."""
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
    """Estimate the most memory that `fit` holds at once, beside the data."""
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
    """Bring scores into [0, 1]. A plain clip would tie all those beyond an end."""
    nearest = np.minimum(scores, 1 - scores)
    inside = softplus(_SHARPNESS * nearest) / _SHARPNESS
    return np.where(scores <= 0.5, inside, 1 - inside)


def blocks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, n_rows, BLOCK))


class ViewKernel:
    """The sum of each view's centred kernel, over the root of the two rows' numbers of views.

    A view adds nothing for a pair in which either row lacks it.
    """

    def __init__(self, arrays: dict[str, np.ndarray], gamma: float) -> None:
        self.arrays, self.gamma = arrays, gamma

    @classmethod
    def fit(cls, train: Dataset, landmarks: np.ndarray, scaling: Scaling, gamma: float) -> Self:
        """Fit it, with the training rows `landmarks` as the kernel's columns."""
        present = train.view_mask[landmarks]
        kernel = cls({"present": present}, gamma)
        for number, view in enumerate(train.views):
            scaler = _to_unit_distance(view[train.view_mask[:, number]], scaling)
            points = view[landmarks[present[:, number]]]
            for block in row_blocks(*points.shape):
                scaler.apply(points[block], out=points[block])
            squares = _squares(points)
            among = kernel._gaussian(points @ points.T, squares, squares)
            means = among.sum(axis=1, dtype=np.float64) / len(points)
            del among
            fitted = scaler._asdict() | {"points": points, "means": means.astype(np.float32)}
            kernel.arrays |= {f"view{number}.{name}": array for name, array in fitted.items()}
        return kernel

    def rows(self, data: Dataset, block: slice) -> np.ndarray:
        """Compute the kernel between a block of rows and the landmarks."""
        has_view, present = data.view_mask[block], self.arrays["present"]
        total = np.zeros((len(has_view), len(present)), np.float32)
        for number, view in enumerate(data.views):
            *scaler, points, means = (
                self.arrays[f"view{number}.{name}"] for name in (*Scaler._fields, "points", "means")
            )
            if len(points):
                rows = block.start + np.flatnonzero(has_view[:, number])
                values = np.empty((len(rows), len(points)), np.float32)
                squares = np.empty(len(rows), np.float32)
                with np.errstate(all="ignore"):
                    for part in row_blocks(len(rows), view.shape[1]):
                        scaled = Scaler(*scaler).apply(view[rows[part]])
                        np.matmul(scaled, points.T, out=values[part])
                        squares[part] = _squares(scaled)
                    self._gaussian(values, squares, _squares(points))
                values -= values.mean(axis=1, keepdims=True)
                values -= means - means.mean()
                total[np.ix_(has_view[:, number], present[:, number])] += values
        check_overflow(total, block.start)
        total /= np.sqrt(has_view.sum(axis=1, keepdims=True), dtype=np.float32)
        total /= np.sqrt(present.sum(axis=1), dtype=np.float32)
        return total

    def _gaussian(
        self, values: np.ndarray, of_rows: np.ndarray, of_points: np.ndarray
    ) -> np.ndarray:
        """Turn the inner products of rows and points into the kernel, in place."""
        values *= 2
        values -= of_rows[:, None]
        values -= of_points
        np.minimum(values, 0, out=values)  # rounding can leave a squared distance below 0
        values *= self.gamma
        return np.exp(values, out=values)


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _to_unit_distance(rows: np.ndarray, scaling: Scaling) -> Scaler:
    """Fit the scaling, and then scale to a mean squared distance of 1 between two rows."""
    scaler = Scaler.fit(rows, scaling)
    if len(rows) == 0:
        return scaler
    if scaling == "none":  # no distance changes, but float32 keeps its digits
        scaler = scaler._replace(centre=rows.mean(axis=0, dtype=np.float64).astype(np.float32))
    parts = (scaler.apply(rows[block]) for block in row_blocks(*rows.shape))
    squares = sum(np.einsum("ij,ij->", part, part, dtype=np.float64) for part in parts)
    return scaler._replace(spread=scaler.spread * np.float32(np.sqrt(2 * squares / len(rows)) or 1))


def explain_residuals(centred: np.ndarray, known: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """Predict what `left_out` misses of each label, from the row's other labels and all scores.

    That is a ridge regression for each label, on the rows where it is known. Solved one by one
    they would cost the fourth power of the labels; conjugate gradients cost the square.
    """
    design = np.hstack([centred, left_out], dtype=np.float32)  # rows x 2 labels
    missed = (known * (centred - left_out)).astype(np.float32)
    solve = _over_rows if design.shape[1] > len(design) else _over_labels
    return solve(design, known, missed)


def _over_labels(design: np.ndarray, known: np.ndarray, missed: np.ndarray) -> np.ndarray:
    is_other = ~np.eye(design.shape[1], known.shape[1], dtype=bool)

    def hessian(weights: np.ndarray) -> np.ndarray:
        return is_other * (design.T @ (known * (design @ weights))) + _PENALTY * weights

    pull = is_other * (design.T @ missed)
    return design @ Quadratic(hessian, pull).descend(np.zeros_like(pull), _STEPS)


def _over_rows(design: np.ndarray, known: np.ndarray, missed: np.ndarray) -> np.ndarray:
    """Solve as `_over_labels` does, with each label's weights as a sum of the design's rows.

    A step then costs the square of the rows, and grows only linearly with the labels.
    """
    gram, label_columns = design @ design.T, design[:, : known.shape[1]]
    fitted, direction, change = (np.zeros_like(missed) for _ in range(3))
    residual, first, last = missed.copy(), 0.0, np.inf
    for _ in range(_STEPS):
        scores = gram @ residual - label_columns * np.einsum("ij,ij->j", label_columns, residual)
        size = inner(residual, scores)
        first = first or size
        if size <= _TOLERANCE**2 * first:
            break
        direction, change = residual + size / last * direction, scores + size / last * change
        curved = known * change + _PENALTY * direction
        length, last = size / inner(curved, change), size
        fitted += length * change
        residual -= length * curved
    return fitted

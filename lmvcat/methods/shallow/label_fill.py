"""What a row's known labels say of its hidden ones."""

import numpy as np

from lmvcat.methods.shallow.numerics import Quadratic, inner

_PENALTY = 10
_STEPS = 60
_TOLERANCE = 1e-6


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
    """The same steps, with each label's weights written as a sum of the design's rows. A step
    then costs the square of the rows, and grows only linearly with the labels."""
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

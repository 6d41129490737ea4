"""The nuclear norm: its subgradient, its proximal step, and its sum over the labels' rows."""

from collections.abc import Callable

import numpy as np

SpectralStep = Callable[[np.ndarray, float], tuple[np.ndarray, float]]


def polar(matrices: np.ndarray, floor: float = 0.0) -> tuple[np.ndarray, float]:
    """A subgradient of the nuclear norm, and the norm. Singular values to `floor` count as zero."""
    result, singular = _with_spectrum(matrices, lambda singular: 1.0 * (singular > floor))
    return result, float(singular.sum())


def shrink(matrices: np.ndarray, amount: float) -> tuple[np.ndarray, float]:
    """Lower every singular value by `amount`. Returns the result and its nuclear norm."""
    result, singular = _with_spectrum(matrices, lambda singular: np.maximum(singular - amount, 0))
    return result, float(np.maximum(singular - amount, 0).sum())


def _with_spectrum(
    matrices: np.ndarray, change: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """U change(s) V' and s, for a matrix U s V' or a batch of them.

    The smaller Gram matrix is several times quicker to factor than the matrix itself. It squares
    the condition number, hence float64.
    """
    matrices = matrices.astype(np.float64, copy=False)
    tall = matrices.shape[-2] > matrices.shape[-1]
    squares, vectors = np.linalg.eigh(matrices.mT @ matrices if tall else matrices @ matrices.mT)
    singular = np.sqrt(np.where(squares > 1e-14 * squares[..., -1:], squares, 0))
    factor = change(singular) / np.where(singular > 0, singular, np.inf)
    mixer = (vectors * factor[..., None, :]) @ vectors.mT
    return (matrices @ mixer if tall else mixer @ matrices), singular


class LabelGroups:
    """For each label, the rows that are known to have it.

    Rows with no known positive form one more group. With every row in some group, the groups'
    nuclear norms add up to at least that of the whole, which bounds DM2L and NAIML from below.
    """

    def __init__(self, targets: np.ndarray) -> None:
        from scipy.sparse import csr_array

        positive = targets > 0
        members = np.column_stack([positive, ~positive.any(axis=1)])
        groups = sorted((np.flatnonzero(column) for column in members.T if column.any()), key=len)
        self.rows = np.concatenate(groups)
        """`matrix[rows]` is the stack: every group's rows, one group after another."""
        self.memberships = members.sum(axis=1)  # n
        self._sizes, self._counts = np.unique([len(group) for group in groups], return_counts=True)
        places = np.arange(len(self.rows))
        self._adder = csr_array((np.ones(len(places)), (self.rows, places)))

    def apply(
        self, step: SpectralStep, stack: np.ndarray, setting: float
    ) -> tuple[np.ndarray, float]:
        """Run `polar` or `shrink` on each group of a stack, and add up the norms."""
        result, total, start = np.empty(stack.shape), 0.0, 0
        for size, count in zip(self._sizes, self._counts, strict=True):
            batch = slice(start, start + size * count)  # groups of one size go in one call
            changed, norm = step(stack[batch].reshape(count, size, -1), setting)
            result[batch] = changed.reshape(count * size, -1)
            total, start = total + norm, batch.stop
        return result, total

    def unstack(self, stack: np.ndarray) -> np.ndarray:
        """Return, for each row, the sum of its copies in a stack."""
        return self._adder @ stack

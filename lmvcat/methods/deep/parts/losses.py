"""The loss terms that several successors have."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.methods.deep.parts.presence import Calls, Presence


def log_loss(scores: Tensor, targets: Tensor, margin: float = 1e-5) -> Tensor:
    """Return each probability's cross-entropy, with the authors' margin inside the logarithms."""
    positive, negative = (scores + margin).log(), (1 - scores + margin).log()
    return (targets * positive + (1 - targets) * negative).abs()


def floored_log_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy with no margin. A probability of 0 or 1 then gets no gradient."""
    # torch refuses NaN here, which would hide that the trial diverged.
    scores, targets = scores.nan_to_num(), targets.nan_to_num().clamp(0, 1)
    return functional.binary_cross_entropy(scores, targets.expand_as(scores), reduction="none")


def masked_mean(values: Tensor, mask: Tensor, dim: int | tuple[int, ...] | None = None) -> Tensor:
    """Average where `mask` is true, and give 0 where it never is."""
    return (values * mask).sum(dim) / mask.sum(dim).clamp_min(1)


def reconstruction(
    decoders: nn.ModuleList,
    codes: Tensor,
    views: Sequence[Tensor],
    presence: Presence,
    per_view: bool = False,
) -> Tensor | None:
    """Return the squared error of each present view, decoded from its own code (n x m x d).

    A row's views are summed, or averaged if `per_view`. None in prediction, or with no decoders.
    """
    if not (decoders and decoders.training):
        return None
    total, counts = codes.new_zeros(()), presence.mask.sum(dim=1)
    for v, (decoder, code, view) in enumerate(zip(decoders, codes.unbind(1), views, strict=True)):
        rows = presence.rows(v)
        errors = _row_errors(decoder(code, rows=rows.index), view)
        total = total + rows.keep(errors / rows.take(counts) if per_view else errors).sum()
    return total / len(codes)


def cross_reconstruction(
    decoders: nn.ModuleList,
    codes: Tensor,
    views: Sequence[Tensor],
    presence: Presence,
    absent_alike: bool,
) -> Tensor | None:
    """Return `reconstruction` with `per_view`, but decode a view from every present code."""
    if not (decoders and decoders.training):
        return None
    n = len(codes)
    calls = presence.all_views if absent_alike else Calls(n)
    stacked = calls.reduce(codes.transpose(0, 1).flatten(0, 1))
    total = codes.new_zeros(())
    for v, (decoder, view) in enumerate(zip(decoders, views, strict=True)):
        sources, places, counts = presence.sources_of(v)
        errors = _row_errors(decoder(stacked, calls, sources.index), view.index_select(0, places))
        total = total + sources.keep(errors / counts).sum()
    return total / n


def _row_errors(decoded: Tensor, view: Tensor) -> Tensor:
    return functional.mse_loss(decoded, view, reduction="none").sum(dim=1) / view.shape[1]


def distinct_pairs(size: int, device: torch.device) -> Tensor:
    """Return a size x size mask that is false on the diagonal."""
    return ~torch.eye(size, dtype=torch.bool, device=device)


def co_occurrence(labels: Tensor, margin: float = 1e-10) -> Tensor:
    """Return the share of label j's rows that have label k, as c x c with a diagonal of 0.

    Training rows have 0 at unknown labels, so no hidden label enters.
    """
    together = labels.mT @ labels
    shares = together / (together.diagonal(dim1=-2, dim2=-1)[..., None] + margin)
    return shares * distinct_pairs(labels.shape[-1], labels.device)

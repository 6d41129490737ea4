"""How labels occur together, and the head that reads a vector for each label."""

from torch import Tensor, nn
from torch.nn import functional

from lmvcat.methods.deep.parts.losses import distinct_pairs
from lmvcat.training.terms import widened


def co_occurrence(labels: Tensor, margin: float = 1e-10) -> Tensor:
    """From rows x c to c x c: the share of label j's rows that have label k, and 0 where j = k.

    Training rows have 0 at unknown labels, so no hidden label enters.
    """
    together = labels.mT @ labels
    shares = together / (together.diagonal(dim1=-2, dim2=-1)[..., None] + margin)
    return shares * distinct_pairs(labels.shape[-1], labels.device)


def gated_logits(codes: Tensor, label_vectors: Tensor, gate: nn.Linear, head: nn.Linear) -> Tensor:
    """Each label's vector (c x d) chooses what the head reads of a code: n x d -> n x c."""
    return widened(functional.linear(codes, head.weight * gate(label_vectors).sigmoid(), head.bias))

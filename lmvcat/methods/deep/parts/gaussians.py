"""Codes that are normal distributions, as in SIP and DRLS."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from lmvcat.methods.deep.parts.layers import Layers, block
from lmvcat.methods.deep.parts.losses import masked_mean

_EPSILON = 1e-5


def gaussian_network(*widths: int) -> Layers:
    """Build a block through these widths, and then a layer whose output `Gaussian.of` reads."""
    return block(*widths, 2 * widths[-1], bare_end=True)


class Gaussian(NamedTuple):
    mean: Tensor
    variance: Tensor

    @classmethod
    def of(cls, output: Tensor) -> Self:
        mean, spread = output.chunk(2, dim=-1)
        return cls(mean, functional.softplus(spread))

    def sample(self, training: bool, draws: int = 10) -> Tensor:
        """Return the average of several draws in training, and the mean in prediction."""
        if not training:
            return self.mean
        # The root's slope is infinite where a variance has rounded to 0.
        deviation = (self.variance / draws).clamp_min(1e-30).sqrt()
        return self.mean + deviation * torch.randn_like(self.mean)

    def product(self, mask: Tensor) -> "Gaussian":
        """Multiply the present views' experts and a standard normal: n x m x d -> n x d."""
        precisions = mask[..., None] / (self.variance + _EPSILON)
        total = 1 / (1 + _EPSILON) + precisions.sum(dim=1) + _EPSILON
        return Gaussian((precisions * self.mean).sum(dim=1) / total, 1 / total)

    def divergence(self, other: "Gaussian | None" = None) -> Tensor:
        """Return each element's KL divergence from `other`, or from the standard normal."""
        if other is None:
            return (
                self.variance + self.mean.square() - self.variance.clamp_min(1e-30).log() - 1
            ) / 2
        variance, theirs = self.variance + 1e-12, other.variance + 1e-12
        return (
            (theirs / variance).log() + (variance + (self.mean - other.mean).square()) / theirs - 1
        ) / 2


def view_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Average n x m x d values over the batch's present views."""
    return masked_mean(values.mean(dim=2), mask)

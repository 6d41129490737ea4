"""The whole network: embeddings, VFormer, fusion, CFormer and the heads."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from lmvcat.methods.lmvcat.block import Dropout
from lmvcat.methods.lmvcat.cformer import CFormer
from lmvcat.methods.lmvcat.losses import COMPONENTS
from lmvcat.methods.lmvcat.packing import Layout, Padding
from lmvcat.methods.lmvcat.pairs import Pairs
from lmvcat.methods.lmvcat.params import Architecture
from lmvcat.methods.lmvcat.vformer import VFormer
from lmvcat.training.terms import widened

_SMALLEST_WEIGHT = 1e-6


@dataclass
class Outputs:
    """In full precision, whatever the network's."""

    logits: Tensor  # n x c, the prediction
    fused: Tensor  # n x d, before the CFormer
    encoded: Tensor  # t x d, the VFormer's output
    packing: Layout
    pairs: Pairs | None
    class_logits: Tensor | None  # p, if pairs were asked for
    decoded: Tensor | None  # n x m x components, in training with a decoder

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(self, name, widened(value))

    @property
    def view_codes(self) -> Tensor:
        """The VFormer's output as n x m x d, with zeros where a view is absent."""
        return self.packing.spread(self.encoded)


class Network(nn.Module):
    def __init__(self, view_dims: Sequence[int], n_labels: int, sizes: Architecture) -> None:
        super().__init__()
        self.embedding = Embedding(view_dims, sizes)
        self.vformer = VFormer(sizes)
        self.fusion = Fusion(len(view_dims), sizes.gamma)
        self.head = nn.Linear(sizes.width, n_labels)
        self.cformer = CFormer(n_labels, sizes) if sizes.cformer_layers else None
        # Row j is the head that reads class token j.
        self.class_heads = nn.Linear(sizes.width, n_labels) if sizes.cformer_layers else None
        self._initialise()
        self.decoder = None
        if sizes.reconstruction_weight:
            self.decoder = nn.Linear(sizes.width, len(view_dims) * COMPONENTS)

    def forward(
        self, views: Sequence[Tensor], packing: Layout, pairs: Pairs | None = None
    ) -> Outputs:
        """Run it on each view's rows x features: all rows if padded, and else the present."""
        if not isinstance(packing, Padding):
            return self._from_tokens(self.embedding(views), packing, pairs)
        # These weights are large and meet few rows, so casting them costs more than bf16 saves.
        with torch.autocast(packing.present.device.type, enabled=False):
            tokens = self.embedding(views)
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernels' gradients use atomic adds
            return self._from_tokens(tokens, packing, pairs)

    def _from_tokens(self, tokens: Tensor, packing: Layout, pairs: Pairs | None) -> Outputs:
        encoded = self.vformer(tokens, packing)
        fused = self.fusion(encoded, packing)
        decoded = None
        if self.decoder is not None and self.training:
            decoded = self.decoder(fused).unflatten(1, (-1, COMPONENTS))
        if self.cformer is None or self.class_heads is None:
            return Outputs(self.head(fused), fused, encoded, packing, None, None, decoded)
        rows, classes = self.cformer(fused, pairs)
        class_logits = None
        if pairs is not None:
            weights = pairs.of_label(self.class_heads.weight)  # p x d
            biases = pairs.of_label(self.class_heads.bias)
            class_logits = (classes * weights).sum(dim=1) + biases
        return Outputs(self.head(rows), fused, encoded, packing, pairs, class_logits, decoded)

    @torch.no_grad()
    def start_at(self, log_odds: Tensor) -> None:
        """Set the heads' biases, so that training need not first learn how rare each label is."""
        for head in (self.head, self.class_heads):
            if isinstance(head, nn.Linear) and head.bias is not None:  # it may be a subclass's own
                head.bias.copy_(log_odds)

    @torch.no_grad()
    def _initialise(self) -> None:
        """Draw Xavier uniform weights, with each tensor in the shape that the authors give it."""
        for name, parameter in self.named_parameters():
            if name.endswith("qkv.weight"):
                pieces = parameter.chunk(3)
            elif name == "class_heads.weight":
                pieces = parameter.split(1)
            elif name == "cformer.class_tokens":
                pieces = (parameter[None],)
            elif name == "fusion.weights":
                pieces = (parameter[None, :, None],)
            else:
                pieces = (parameter,) if parameter.ndim == 2 else ()
            for piece in pieces:
                nn.init.xavier_uniform_(piece)


class _TransposedLinear(nn.Module):
    """Weights stored in x out: for a few wide rows, a CPU is up to twice as fast this way."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(n_in, n_out)))
        self.bias = nn.Parameter(torch.empty(n_out).uniform_(-(n_in**-0.5), n_in**-0.5))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.addmm(self.bias, rows, self.weight)


class Embedding(nn.Module):
    """The MLPs that bring every view to one width."""

    def __init__(self, view_dims: Sequence[int], sizes: Architecture) -> None:
        super().__init__()
        hidden_dims = [sizes.embedding_width or dim for dim in view_dims]
        self.first = nn.ModuleList(map(_TransposedLinear, view_dims, hidden_dims))
        self.second = nn.ModuleList(nn.Linear(dim, sizes.width) for dim in hidden_dims)
        self.input_dropout = Dropout(sizes.input_dropout)
        self.dropout = Dropout(sizes.embedding_dropout)

    def forward(self, views: Sequence[Tensor]) -> Tensor:
        """Map each view's rows x features to t x d."""
        tokens = [
            second(self.dropout(functional.gelu(first(self.input_dropout(view)))))
            for view, first, second in zip(views, self.first, self.second, strict=True)
        ]
        return self.dropout(torch.cat(tokens))


class Fusion(nn.Module):
    """The adaptively weighted mean of a row's present views (equation 5)."""

    gamma_tensor: Tensor  # for a fixed step, which then compiles once for every gamma

    def __init__(self, n_views: int, gamma: float) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(n_views))
        self.register_buffer("gamma_tensor", torch.zeros(()), persistent=False)
        self.gamma = gamma

    @property
    def gamma(self) -> float:
        return self._gamma

    @gamma.setter
    def gamma(self, value: float) -> None:
        self._gamma = value
        self.gamma_tensor.fill_(value)

    def exponents(self, is_padded: bool = False) -> Tensor:
        # A fractional power is NaN below 0, and its slope is infinite at 0.
        weights = self.weights.abs().clamp_min(_SMALLEST_WEIGHT)
        return weights ** (self.gamma_tensor if is_padded else self._gamma)

    def forward(self, tokens: Tensor, packing: Layout) -> Tensor:
        """Fuse each row's tokens: t x d -> n x d."""
        exponents = self.exponents(isinstance(packing, Padding))
        shares = torch.where(packing.present, exponents, -torch.inf).softmax(dim=1)  # n x m
        return packing.sum_by_row(packing.pack(shares[:, :, None]) * tokens)

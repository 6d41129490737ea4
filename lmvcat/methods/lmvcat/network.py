"""The whole network: embeddings, VFormer, fusion, CFormer and the heads."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from lmvcat.methods.lmvcat.architecture import Architecture
from lmvcat.methods.lmvcat.cformer import CFormer
from lmvcat.methods.lmvcat.embedding import Embedding
from lmvcat.methods.lmvcat.fusion import Fusion
from lmvcat.methods.lmvcat.packing import Layout, Padding
from lmvcat.methods.lmvcat.pairs import Pairs
from lmvcat.methods.lmvcat.reconstruction import COMPONENTS
from lmvcat.methods.lmvcat.vformer import VFormer
from lmvcat.training.terms import widened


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
        """`views` holds each view's rows x features: all rows if padded, and else the present."""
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
        """Xavier uniform, with each tensor viewed in the shape that the authors give it."""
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

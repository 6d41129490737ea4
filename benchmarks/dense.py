"""The baseline: LMVCAT from stock `torch.nn` layers, computing every view and class token."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.methods.lmvcat.params import Params


def _encoder(params: Params, layers: int) -> nn.TransformerEncoder:
    block = nn.TransformerEncoderLayer(
        params.width,
        params.heads,
        params.feedforward_width,
        params.dropout,
        layer_norm_eps=1e-6,
        batch_first=True,
        norm_first=True,
    )
    block.dropout2.p = 1 - (1 - params.dropout) ** 2  # stands for two dropouts in a row
    norm = nn.LayerNorm(params.width, eps=1e-6)
    return nn.TransformerEncoder(block, layers, norm, enable_nested_tensor=False)


class DenseLMVCAT(nn.Module):
    def __init__(self, view_dims: Sequence[int], n_labels: int, params: Params) -> None:
        super().__init__()
        self.params = params
        self.embeddings = nn.ModuleList(
            nn.Sequential(
                nn.Linear(dim, params.embedding_width or dim),
                nn.GELU(),
                nn.Dropout(params.embedding_dropout),
                nn.Linear(params.embedding_width or dim, params.width),
                nn.Dropout(params.embedding_dropout),
            )
            for dim in view_dims
        )
        self.vformer = _encoder(params, params.vformer_layers)
        self.view_weights = nn.Parameter(torch.rand(len(view_dims)))
        self.class_tokens = nn.Parameter(0.01 * torch.randn(n_labels, params.width))
        self.cformer = _encoder(params, params.cformer_layers)
        self.head = nn.Linear(params.width, n_labels)
        self.class_heads = nn.Linear(params.width, n_labels)

    def forward(self, views: Sequence[Tensor], present: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Main and class logits, n x c, and the VFormer's output, n x m x d."""
        embedded = [embed(view) for embed, view in zip(self.embeddings, views, strict=True)]
        encoded = self.vformer(torch.stack(embedded, dim=1), src_key_padding_mask=~present)
        exponents = self.view_weights.abs() ** self.params.gamma
        shares = torch.where(present, exponents, -torch.inf).softmax(dim=1)
        fused = (shares[:, :, None] * encoded).sum(dim=1, keepdim=True)
        tokens = self.cformer(torch.cat([fused, self.class_tokens.expand(len(fused), -1, -1)], 1))
        class_logits = (tokens[:, 1:] * self.class_heads.weight).sum(dim=2) + self.class_heads.bias
        return self.head(tokens[:, 0]), class_logits, encoded

    def loss(
        self, views: Sequence[Tensor], present: Tensor, labels: Tensor, known: Tensor
    ) -> Tensor:
        *both_logits, encoded = self(views, present)
        main, auxiliary = (
            functional.binary_cross_entropy_with_logits(logits, labels, known, reduction="sum")
            / known.sum()
            for logits in both_logits
        )
        target = labels @ labels.T / (known @ known.T).clamp_min(1)
        unit = functional.normalize(encoded, dim=2).transpose(0, 1)
        similarity = (unit @ unit.mT + 1) / 2  # m x n x n
        terms = target * (similarity + 1e-5).log() + (1 - target) * (1 - similarity + 1e-5).log()
        counted = (
            present.T[:, :, None]
            & present.T[:, None]
            & ~torch.eye(len(labels), dtype=torch.bool, device=present.device)
        )
        graph = -((terms * counted).sum((1, 2)) / counted.sum((1, 2)).clamp_min(1)).mean() / 2
        return main + self.params.alpha * graph + self.params.beta * auxiliary

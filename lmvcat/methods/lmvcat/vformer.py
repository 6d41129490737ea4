"""The view-aware transformer: a row's present views attend to each other (equation 1)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from lmvcat.methods.lmvcat.block import Block, layer_norm
from lmvcat.methods.lmvcat.packing import Layout, Packing, Padding
from lmvcat.methods.lmvcat.params import Architecture

_MOST_LINKS = 8  # for each token; past it, copying a token for each link costs more than padding
_FEW_VIEWS = 8  # past it, a product for each pair of views takes too much memory


class VFormer(nn.Module):
    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(sizes) for _ in range(sizes.vformer_layers))
        self.norm = layer_norm(sizes.width)

    def forward(self, tokens: Tensor, packing: Layout) -> Tensor:
        """Encode the tokens, t x d."""
        attend = _best_attention(tokens, packing)
        for block in self.blocks:
            assert isinstance(block, Block)
            tokens = block.finish(tokens, attend(block, block.project(tokens), packing))
        return self.norm(tokens)


def _best_attention(tokens: Tensor, packing: Layout) -> Callable[..., Tensor]:
    if isinstance(packing, Padding):
        return attend_few if packing.present.shape[1] <= _FEW_VIEWS else attend_padded
    if not tokens.is_cpu:
        return attend_padded
    return attend_by_rows if packing.links.shape[1] > _MOST_LINKS * len(tokens) else attend_by_links


def attend_padded(block: Block, qkv: Tensor, packing: Layout) -> Tensor:
    """Attend through torch's attention: t x 3d -> t x d."""
    return packing.pack(block.attend(packing.spread(qkv), packing.present))


def attend_few(block: Block, qkv: Tensor, packing: Padding) -> Tensor:
    """Attend element by element, since the fused kernels pad six views to 64 or 128."""
    n, m = packing.present.shape
    queries, keys, values = qkv.view(m, n, 3, block.heads, -1).unbind(2)  # each m x n x h x d/h
    scores = (queries[:, None] * keys[None]).sum(dim=4) * block.scale  # asker x other x n x h
    scores = torch.where(packing.present.T[None, :, :, None], scores, -torch.inf)
    weights = block.dropout(scores.softmax(dim=1)).to(values.dtype)
    return (weights[..., None] * values[None]).sum(dim=1).view(m * n, -1)


def attend_by_links(block: Block, qkv: Tensor, packing: Packing) -> Tensor:
    """Attend one pair of present views at a time, since a CPU is slow at many tiny products."""
    askers, others = packing.links
    queries, keys, values = qkv.unflatten(1, (3, block.heads, -1)).unbind(1)  # each t x h x d/h
    scores = (queries.index_select(0, askers) * keys.index_select(0, others)).sum(dim=2)
    n_views, n_tokens = packing.present.shape[1], len(qkv)
    cells = packing.views[others] * n_tokens + askers
    table = scores.new_full((n_views * n_tokens, block.heads), -torch.inf)
    table = table.index_copy_(0, cells, scores * block.scale).view(n_views, -1)  # m x t h
    weights = table.softmax(dim=0).view(-1, block.heads).index_select(0, cells)  # links x h
    parts = (block.dropout(weights)[:, :, None] * values.index_select(0, others)).flatten(1)
    return parts.new_zeros(n_tokens, parts.shape[1]).index_add_(0, askers, parts)


def attend_by_rows(block: Block, qkv: Tensor, packing: Packing) -> Tensor:
    """Attend with a product for each row of many views, and the dropout of `attend_by_links`."""
    # each n x h x m x d/h
    queries, keys, values = (
        packing.spread(qkv).unflatten(2, (3, block.heads, -1)).permute(2, 0, 3, 1, 4)
    )
    barred = torch.where(packing.present, 0.0, -torch.inf).to(qkv.dtype)[:, None, None, :]
    weights = torch.add(barred, queries @ keys.mT, alpha=block.scale).softmax(dim=-1)
    if block.dropout.active:
        askers, others = packing.links
        kept = weights.new_zeros(weights.shape)
        drawn = block.dropout(weights.new_ones(len(askers), block.heads))
        kept[packing.rows[askers], :, packing.views[askers], packing.views[others]] = drawn
        weights = weights * kept
    return packing.pack((weights @ values).transpose(1, 2).flatten(2))

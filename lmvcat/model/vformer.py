"""The view-aware transformer: a row's present views attend to each other (equation 1)."""

from torch import Tensor, nn

from lmvcat.model.architecture import Architecture
from lmvcat.model.block import Block
from lmvcat.model.packing import Packing


class VFormer(nn.Module):
    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(sizes) for _ in range(sizes.vformer_layers))
        self.norm = nn.LayerNorm(sizes.width)

    def forward(self, tokens: Tensor, packing: Packing) -> Tensor:
        """t x d -> t x d. Only the attention, which is cheap over m views, sees absent slots."""
        for block in self.blocks:
            assert isinstance(block, Block)
            mixed = block.attend(packing.spread(block.project(tokens)), packing.present)
            tokens = block.finish(tokens, packing.pack(mixed))
        return self.norm(tokens)

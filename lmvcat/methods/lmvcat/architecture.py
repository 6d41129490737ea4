"""The network's settings. Imports no torch, so that a study file is checked at once."""

from typing import Self

from pydantic import Field, model_validator

from lmvcat.settings import SettingError, Settings
from lmvcat.training.params import Rate


class Architecture(Settings):
    """Sizes, parts and dropout rates. The defaults are those of the `compact` preset."""

    width: int = Field(128, ge=1)
    """The size of every token."""
    heads: int = Field(4, ge=1)
    """Attention heads. They must divide `width`."""
    embedding_width: int | None = Field(256, ge=1)
    """The hidden size of each view's embedding; null means the view's own size."""
    feedforward_width: int = Field(256, ge=1)
    """The hidden size of each block's feed-forward part."""
    vformer_layers: int = Field(2, ge=0)
    """VFormer blocks. With 0, views do not attend to each other."""
    cformer_layers: int = Field(1, ge=0)
    """CFormer blocks. With 0, the main head reads the fused token. Above 1 is far slower."""
    gamma: float = Field(2.0, ge=0)
    """The exponent of the view weights in the fusion. With 0, the fusion is a plain mean."""
    reconstruction_weight: float = Field(0.0, ge=0)
    """Above 0, adds a decoder from the fused token to the views, and its loss with this weight."""
    input_dropout: Rate = 0.0
    """Dropout on the scaled features."""
    embedding_dropout: Rate = 0.2
    """Dropout after each layer of an embedding."""
    dropout: Rate = 0.3
    """Dropout inside the blocks."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise SettingError(
                ("width",), f"{self.width} is not a multiple of heads ({self.heads}); change one."
            )
        return self

"""The category-aware transformer: a row's fused token and c class tokens attend to each other."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmvcat.methods.lmvcat.block import Block, layer_norm
from lmvcat.methods.lmvcat.pairs import Pairs, select_distinct
from lmvcat.methods.lmvcat.params import Architecture


class CFormer(nn.Module):
    def __init__(self, n_labels: int, sizes: Architecture) -> None:
        super().__init__()
        self.class_tokens = nn.Parameter(torch.zeros(n_labels, sizes.width))
        self.blocks = nn.ModuleList(Block(sizes) for _ in range(sizes.cformer_layers))
        self.norm = layer_norm(sizes.width)

    def forward(self, fused: Tensor, pairs: Pairs | None) -> tuple[Tensor, Tensor | None]:
        """Return the outputs of the fused tokens, n x d, and of the pairs, p x d."""
        encode = self._one_block if len(self.blocks) == 1 else self._many_blocks
        rows, classes = encode(fused, pairs)
        return self.norm(rows), None if classes is None else self.norm(classes)

    def _one_block(self, fused: Tensor, pairs: Pairs | None) -> tuple[Tensor, Tensor | None]:
        block = cast(Block, self.blocks[0])
        attention = _SharedAttention(block, fused, self.class_tokens)
        rows = block.finish(fused, attention.of_rows())
        if pairs is None:
            return rows, None
        among_classes = attention.among_classes()
        classes = [
            block.finish(some.of_label(self.class_tokens), attention.of_pairs(some, among_classes))
            for some in pairs.pieces()
        ]
        return rows, classes[0] if len(classes) == 1 else torch.cat(classes)

    def _many_blocks(self, fused: Tensor, pairs: Pairs | None) -> tuple[Tensor, Tensor | None]:
        """Run several blocks. Class tokens then differ by row, so only the last can skip any."""
        n_rows, length = len(fused), len(self.class_tokens) + 1
        tokens = torch.cat([fused[:, None], self.class_tokens.expand(n_rows, -1, -1)], dim=1)
        tokens = tokens.flatten(0, 1)  # n (1 + c) x d
        wanted = torch.arange(n_rows, device=fused.device) * length
        if pairs is not None:
            wanted = torch.cat([wanted, pairs.rows * length + 1 + pairs.labels])
        for block in self.blocks:
            assert isinstance(block, Block)
            mixed = block.attend(block.project(tokens).unflatten(0, (n_rows, length))).flatten(0, 1)
            if block is self.blocks[-1]:
                tokens, mixed = select_distinct(tokens, wanted), select_distinct(mixed, wanted)
            tokens = block.finish(tokens, mixed)
        return tokens[:n_rows], None if pairs is None else tokens[n_rows:]


class _SharedAttention:
    """Attention in a first block, where every row has the same class tokens."""

    def __init__(self, block: Block, fused: Tensor, class_tokens: Tensor) -> None:
        self.dropout = block.dropout
        qkv = block.project(torch.cat([fused, class_tokens])).unflatten(1, (3, block.heads, -1))
        queries, keys, values = (part.contiguous() for part in qkv.unbind(1))
        sizes = [len(fused), len(class_tokens)]
        # n x h x d/h for rows, c x h x d/h for classes
        self.row_queries, self.class_queries = (queries * block.scale).split(sizes)
        self.row_keys, self.class_keys = keys.split(sizes)
        self.row_values, self.class_values = values.split(sizes)

    def of_rows(self) -> Tensor:
        """Return what each fused token gathers from itself and the class tokens, n x d."""
        self_scores = (self.row_queries * self.row_keys).sum(dim=2).T[:, :, None]  # h x n x 1
        scores = torch.cat([self_scores, _scores(self.row_queries, self.class_keys)], dim=2)
        weights = self.dropout(scores.softmax(dim=2))  # h x n x (1 + c)
        to_own, to_classes = weights.split([1, len(self.class_keys)], dim=2)
        mixed = to_own.transpose(0, 1) * self.row_values + _mix(to_classes, self.class_values)
        return mixed.flatten(1)

    def among_classes(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the class tokens' softmax over each other, in parts.

        They are its numerators, h x c x c, their sums, c x h, and the scores' log-sum-exp, c x h.
        """
        scores = _scores(self.class_queries, self.class_keys)
        peaks = scores.detach().amax(dim=2, keepdim=True)
        numerators = (scores - peaks).exp_()
        totals = numerators.sum(dim=2)
        return numerators, totals.T, (totals.log() + peaks[:, :, 0]).T

    def of_pairs(self, pairs: Pairs, among_classes: tuple[Tensor, ...]) -> Tensor:
        """Return what each pair's class token gathers in its row, p x d.

        The softmax over 1 + c keys splits exactly into the fused token's share, and the rest spread
        as among the class tokens alone. Where pairs are sampled, the rows of a batch share one
        dropout mask on that rest, which leaves each row's expected loss as it is.
        """
        (weights, totals, log_total), values = among_classes, self.class_values
        if spare := -len(values) % pairs.alignment:
            weights = functional.pad(weights, (0, spare))
            values = functional.pad(values, (0, 0, 0, 0, 0, spare))
        if pairs.sampled:
            from_classes = pairs.of_label(_mix(self.dropout(weights), values))
        else:
            from_classes = _mix(self.dropout(pairs.of_label(weights, dim=1)), values)
        to_row = pairs.products(self.class_queries, self.row_keys)  # p x h
        share = (to_row - pairs.of_label(log_total)).sigmoid()[:, :, None]
        from_row = self.dropout(share) * pairs.of_row(self.row_values)
        rest = (1 - share) / pairs.of_label(totals)[:, :, None]
        return torch.addcmul(from_row, rest, from_classes).flatten(1)


def _scores(queries: Tensor, keys: Tensor) -> Tensor:
    """Multiply queries and keys: q x h x d/h and c x h x d/h -> h x q x c."""
    return queries.transpose(0, 1) @ keys.permute(1, 2, 0)


def _mix(weights: Tensor, values: Tensor) -> Tensor:
    """Weigh the values: h x q x c and c x h x d/h -> q x h x d/h."""
    return (weights @ values.transpose(0, 1)).transpose(0, 1)

"""The random parts of a step: sampled pairs, dropout and hidden views."""

import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lmvcat.methods.lmvcat.block import Block, Dropout
from lmvcat.methods.lmvcat.cformer import _SharedAttention
from lmvcat.methods.lmvcat.losses import class_loss
from lmvcat.methods.lmvcat.packing import Packing
from lmvcat.methods.lmvcat.pairs import Pairs
from lmvcat.methods.lmvcat.vformer import attend_by_links, attend_by_rows, attend_padded
from lmvcat.training.batch import drop_views
from tests.lmvcat.methods.lmvcat.networks import CPU, plain_params, random_data


def test_the_sampled_loss_is_unbiased():
    data, rng = random_data(rows=6, labels=20), np.random.default_rng(0)
    labels, known = torch.tensor(data.labels), torch.tensor(data.label_mask).float()
    logits = torch.tensor(rng.normal(0, 2, labels.shape)).float()

    def loss(samples):
        pairs = Pairs.draw(data.labels == 1, data.label_mask, samples, rng, CPU)
        return class_loss(logits[pairs.rows, pairs.labels], labels, known, pairs).item()

    estimates = np.array([loss(2) for _ in range(1500)])
    standard_error = estimates.std() / np.sqrt(len(estimates))
    assert 0 < standard_error < 0.01 * loss("all")
    assert abs(estimates.mean() - loss("all")) < 4 * standard_error


@pytest.mark.parametrize("samples", [1, 3, 8, 50])
def test_a_draw_has_every_known_positive_and_stands_for_every_known_negative(samples):
    data = random_data(rows=30, labels=9)
    positive, known = data.labels == 1, data.label_mask
    pairs = Pairs.draw(positive, known, samples, np.random.default_rng(0), CPU)
    weights = np.zeros(known.shape)
    weights[pairs.rows, pairs.labels] = pairs.weights
    negatives = (known & ~positive).sum(axis=1)
    assert (weights[positive] == 1).all()
    assert not weights[~known].any()
    assert (((weights > 0) & ~positive).sum(axis=1) == np.minimum(negatives, samples)).all()
    np.testing.assert_allclose((weights * ~positive).sum(axis=1), negatives, rtol=1e-6)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropout, ones = Dropout(0.3), torch.ones(100_001)
    first, second = dropout(ones), dropout(ones)
    assert_close(first.unique(), torch.tensor([0, 1 / 0.7]), atol=1e-4, rtol=0)
    assert (first == 0).float().mean() == pytest.approx(0.3, abs=0.005)
    assert (first + second == 0).float().mean() == pytest.approx(0.09, abs=0.005)
    assert dropout.eval()(ones) is ones


@pytest.mark.parametrize(
    ("fused", "plain"),
    [
        (lambda d, x: d.after_relu_(x.clone()), lambda d, x: d(x.relu())),
        (lambda d, x: d.add(x.sin(), x), lambda d, x: x.sin() + d(x)),
    ],
)
def test_fused_dropout_equals_the_plain_form(fused, plain):
    results = []
    for form in (fused, plain):
        torch.manual_seed(0)
        values = torch.randn(7, 9, requires_grad=True)
        output = form(Dropout(0.4), values)
        results.append((output, *torch.autograd.grad(output, values, torch.randn(7, 9))))
    assert_close(*results)


def assert_same_distribution(draw, reference_draw):
    """In the mean and deviation of each entry."""
    with torch.no_grad():
        found, expected = (torch.stack([f() for _ in range(600)]) for f in (draw, reference_draw))
    deviation = expected.std(dim=0)
    assert ((found.mean(dim=0) - expected.mean(dim=0)).abs() < 0.25 * deviation).all()
    assert ((found.std(dim=0) - deviation).abs() < 0.2 * deviation).all()


@pytest.mark.parametrize("share_masks", [False, True])
def test_class_attention_under_dropout_is_distributed_like_dense_attention(share_masks):
    torch.manual_seed(0)
    block, fused, classes = Block(plain_params(dropout=0.3)), torch.randn(1, 8), torch.randn(3, 8)
    attention = _SharedAttention(block, fused, classes)
    pairs = Pairs(torch.zeros(3, dtype=int), torch.arange(3), torch.ones(3), share_masks)
    qkv = block.project(torch.cat([fused, classes]))[None]
    assert_same_distribution(
        lambda: torch.cat(
            [attention.of_rows(), attention.of_pairs(pairs, attention.among_classes())]
        ),
        lambda: block.attend(qkv)[0],
    )


def test_both_view_attentions_are_distributed_alike_under_dropout():
    torch.manual_seed(0)
    packing = Packing.of(np.array([[1, 1, 1], [0, 1, 0]], bool), CPU)
    inputs = (Block(plain_params(dropout=0.3)), torch.randn(4, 24), packing)
    assert_same_distribution(lambda: attend_by_links(*inputs), lambda: attend_padded(*inputs))


def test_attention_by_rows_has_the_values_gradients_and_dropout_of_that_by_links():
    present = np.random.default_rng(0).random((5, 12)) < 0.7
    block, packing = Block(plain_params(dropout=0.3)), Packing.of(present, CPU)
    qkv, found = torch.randn(int(present.sum()), 24, requires_grad=True), []
    for attend in (attend_by_links, attend_by_rows):
        output = attend(copy.deepcopy(block), qkv, packing)
        found.append([output, *torch.autograd.grad(output.square().sum(), qkv)])
    assert_close(*found)


def test_view_dropout_hides_its_share_but_never_a_whole_row():
    rng = np.random.default_rng(0)
    present = random_data(rows=2000, share=0.4).view_mask
    kept = drop_views(present, 0.9, rng)
    assert kept.any(axis=1).all()
    assert not (kept & ~present).any()
    assert (drop_views(present, 0, rng) == present).all()
    assert drop_views(np.ones((2000, 8), bool), 0.3, rng).mean() == pytest.approx(0.7, abs=0.015)

"""The padded layout computes what the packed one does."""

import copy
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

import lmvcat
from lmvcat.data.scaling import Scaler
from lmvcat.methods.lmvcat.pairs import PaddedPairs, most_pairs
from lmvcat.methods.registry import REGISTERED, find_method
from lmvcat.training.batch import PaddedBatch, TrainingRows
from lmvcat.training.step import compute_losses, with_draws
from tests.lmvcat.methods.lmvcat.networks import TINY
from tests.lmvcat.training.fixed import ABLATIONS, BUILT_IN, FOLD
from tests.support import learnable_data

CPU = torch.device("cpu")
# `no_masks` takes the paths of both.
CASES = BUILT_IN | {case: ABLATIONS[case] for case in ABLATIONS if not case.endswith("_mask")}


def prepare(name, params, data=FOLD.train):
    kind = find_method(name)
    chance = {key: 0 for key in kind.Params.model_fields if key.endswith("dropout")}
    chance |= {"class_samples": "all"} if name == "lmvcat" else {}
    method = kind(**params | chance | {"batch_size": 12, "view_dropout": 0.3})
    scalers = [Scaler.fit(view, "zscore") for view in data.views]
    train = TrainingRows(data, scalers, method.params, CPU, np.random.default_rng(0))
    train.tables, train.labels = [table.double() for table in train.tables], train.labels.double()
    torch.manual_seed(0)
    method.setup(train)
    method.network.double()
    return method, train


def padded(batch):
    return PaddedBatch(batch.train, torch.from_numpy(batch.indices()), batch.drawn)


class Shapes(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        self.seen += [result.shape] if isinstance(result, torch.Tensor) else []
        return result


def step(method, batch, seed):
    torch.manual_seed(seed)
    shapes = Shapes()
    with shapes if batch.is_padded else nullcontext():
        losses = compute_losses(method, batch)
    method.network.zero_grad()
    losses["loss"].backward()
    gradients = {name: weight.grad for name, weight in method.network.named_parameters()}
    return (losses, gradients, dict(method.network.named_buffers())), shapes.seen


def assert_layouts_agree(packed, train):
    fixed, shapes = copy.deepcopy(packed), []
    fixed.setup_fixed_step(train)
    for number, batch in enumerate(train.batches(2, packed.smallest_batch)):
        expected, _ = step(packed, with_draws(packed, batch), number)
        found, seen = step(fixed, padded(batch), number)
        assert_close(found, expected, rtol=1e-6, atol=1e-7)
        shapes.append(seen)
    assert shapes[1] == shapes[2]  # the first step may set things up, and the last is short
    assert shapes[1]


def test_every_torch_method_is_among_the_cases_and_declares_a_fixed_step():
    names = {name for name in REGISTERED if issubclass(find_method(name), lmvcat.TorchMethod)}
    assert names == {name for name, _ in CASES.values()}
    assert all(vars(find_method(name))["fixed_step"] for name in names)


@pytest.mark.parametrize("case", CASES)
def test_losses_gradients_and_buffers_are_the_packed_ones_and_shapes_are_fixed(case):
    assert_layouts_agree(*prepare(*CASES[case]))


def test_so_are_those_of_pretraining():
    method, train = prepare(*CASES["drls"])
    method.pretraining = True
    assert_layouts_agree(method, train)


@pytest.mark.parametrize("view_dims", [(3,), (2,) * 9], ids=["one view", "many views"])
def test_so_are_those_of_other_numbers_of_views(view_dims):
    data = lmvcat.make_fold(learnable_data(60, view_dims), 0.3 * (len(view_dims) > 1), 0.3).train
    assert_layouts_agree(*prepare("lmvcat", TINY, data))


@pytest.mark.parametrize("samples", [1, 2, "all"])
def test_padded_pairs_weigh_each_known_label_once_on_average(samples):
    _, train = prepare("lmvcat", TINY)
    rows = torch.from_numpy(np.argsort(train.known.sum(axis=1))[-12:].copy())  # the fullest batch
    positive, known = train.labels[rows] == 1, train.label_mask[rows]
    total, count = torch.zeros(known.shape), most_pairs(train, samples, 12)
    torch.manual_seed(0)
    for _ in range(1500):
        pairs = PaddedPairs.fill(positive, known, samples, count)
        assert max(Counter((pairs.rows * 5 + pairs.labels).tolist()).values()) == 1
        total[pairs.rows, pairs.labels] += pairs.weights / 1500
    assert_close(total, known.float(), rtol=0.2, atol=0)
    assert_close(total.sum(dim=1), known.float().sum(dim=1), rtol=1e-3, atol=0)

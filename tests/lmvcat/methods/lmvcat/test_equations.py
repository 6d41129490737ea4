"""The packed network against the authors' numbers and against the paper's equations."""

import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from benchmarks.dense import DenseLMVCAT
from lmvcat import Dataset
from lmvcat.methods.lmvcat import pairs, vformer
from lmvcat.methods.lmvcat.method import LMVCAT
from lmvcat.methods.lmvcat.network import Network
from lmvcat.methods.lmvcat.packing import Packing
from tests.lmvcat.methods.lmvcat.dense_reference import dense_forward
from tests.lmvcat.methods.lmvcat.networks import (
    first_batch,
    losses_of,
    method_around,
    plain_params,
    random_data,
    random_network,
)
from tests.support import reference_file

GOLDEN_NAMES = {
    "blocks.": "",
    "attention_norm": "norm1",
    "feedforward_norm": "norm2",
    "expand": "ff1",
    "contract": "ff2",
    "fusion.weights": "view_weights",
    "cformer.class_tokens": "class_tokens",
}


def golden_tensor(golden, kind, name):
    for ours, theirs in GOLDEN_NAMES.items():
        name = name.replace(ours, theirs)
    if name.startswith("embedding."):
        _, layer, view, part = name.split(".")
        array = golden[f"{kind}/embed.{view}.fc{1 if layer == 'first' else 2}.{part}"]
        return torch.tensor(array.T if layer == "first" else array)
    names = [name.replace("qkv", part) for part in "qkv"] if "qkv" in name else [name]
    return torch.cat([torch.tensor(golden[f"{kind}/{part}"]) for part in names])


def test_matches_the_authors_model():
    golden = np.load(reference_file("golden/lmvcat_forward.npz"))
    data = Dataset(
        [golden[f"input/view{view}"] for view in range(3)],
        *(golden[f"input/{name}"] for name in ("labels", "view_mask", "label_mask")),
    )
    params = plain_params(width=16, heads=4, embedding_width=None, feedforward_width=2048, alpha=10)
    network = Network(data.view_dims, 6, params)
    network.load_state_dict({n: golden_tensor(golden, "param", n) for n in network.state_dict()})
    batch = first_batch(data, params)
    outputs = method_around(network, batch, params).forward(batch)
    losses = losses_of(network, batch, params)
    losses["loss"].backward()

    found = {
        "output/z": outputs.view_codes,
        "output/p_main": outputs.logits.sigmoid(),
        **{f"loss/{name}": losses[f"{name}_loss"] for name in ("main", "class", "graph")},
    }
    for name, value in found.items():
        assert_close(value, torch.tensor(golden[name]), atol=1e-4, rtol=0)
    expected = torch.tensor(golden["output/p_class"][data.label_mask])
    assert_close(outputs.class_logits.sigmoid(), expected, atol=1e-4, rtol=0)
    for name in ("cformer.class_tokens", "fusion.weights", "embedding.first.0.weight"):
        expected = golden_tensor(golden, "grad", name)
        tolerance = 1e-3 * expected.abs().max().item()
        assert_close(network.get_parameter(name).grad, expected, atol=tolerance, rtol=0)


def assert_equals_dense(data, params, reference_params=None, present=None, known=None):
    network = random_network(data, params).double()
    batch = first_batch(data, params, torch.float64)
    weights = dict(network.named_parameters())
    present = torch.tensor(data.view_mask if present is None else present)
    known = torch.tensor(data.label_mask if known is None else known)
    # The dense model sees noise in absent views and hidden labels, and must mask it out.
    views = [
        torch.tensor(view).double() + ~present[:, [v]] * torch.randn(view.shape)
        for v, view in enumerate(data.views)
    ]
    labels = torch.tensor(data.labels).double() + ~known
    dense = dense_forward(
        weights, reference_params or params, views, present.double(), labels, known.double()
    )
    close = {"atol": 1e-9, "rtol": 1e-9}

    outputs = method_around(network, batch, params).forward(batch)
    assert_close(outputs.logits, dense["logits"], **close)
    assert_close(network(batch.present_views, outputs.packing).logits, dense["logits"], **close)
    assert_close(outputs.encoded, outputs.packing.pack(dense["z"]), **close)
    if params.cformer_layers:
        assert_close(outputs.class_logits, dense["class_logits"][known], **close)
    losses = losses_of(network, batch, params)
    assert_close(losses, {name: dense[name] for name in losses}, **close)
    gradients = [
        torch.autograd.grad(result["loss"], weights, materialize_grads=True)
        for result in (losses, dense)
    ]
    assert_close(*gradients, **close)


@given(
    rows=st.integers(1, 8),
    n_views=st.integers(1, 4),
    labels=st.integers(1, 5),
    share=st.sampled_from([0, 0.3, 0.6, 1]),
    seed=st.integers(0, 99),
    vformer_layers=st.integers(0, 2),
    cformer_layers=st.integers(0, 3),
    ranking_weight=st.sampled_from([0, 0.4]),
    gamma=st.sampled_from([0.5, 1, 2]),
)
def test_equals_the_dense_equations(rows, n_views, labels, share, seed, **changes):
    data = random_data(rows, (4, 3, 5, 2)[:n_views], labels, share, seed)
    assert_equals_dense(data, plain_params(alpha=3, beta=0.7, **changes))


def test_the_gpu_attention_equals_the_dense_equations(monkeypatch):
    monkeypatch.setattr(vformer, "attend_by_links", vformer.attend_padded)
    assert_equals_dense(random_data(), plain_params())


def test_pairs_taken_in_pieces_equal_the_dense_equations(monkeypatch):
    monkeypatch.setattr(pairs, "_CPU_PAIRS_AT_ONCE", 7)
    assert_equals_dense(random_data(), plain_params())


def test_shared_class_attention_equals_the_dense_equations():
    assert_equals_dense(random_data(labels=6), plain_params(class_samples=6))


@pytest.mark.parametrize(
    ("name", "without"),
    [
        ("no_cformer", {"cformer"}),
        ("no_graph_loss", {"graph"}),
        ("no_adaptive_fusion", {"fusion"}),
        ("no_view_mask", {"view_mask"}),
        ("no_label_mask", {"label_mask"}),
        ("no_masks", {"view_mask", "label_mask"}),
        ("vformer_fusion", {"cformer", "graph"}),
        ("vformer_only", {"cformer", "graph", "fusion"}),
    ],
)
def test_an_ablation_removes_what_it_names_and_nothing_else(name, without):
    data = random_data()
    reference = plain_params(
        cformer_layers=0 if "cformer" in without else 1,
        alpha=0 if "graph" in without else 1,
        gamma=0 if "fusion" in without else 2,
    )
    assert_equals_dense(
        data,
        plain_params(**LMVCAT.ablations[name]),
        reference,
        present=data.view_mask | ("view_mask" in without),
        known=data.label_mask | ("label_mask" in without),
    )


def test_without_adaptive_fusion_a_row_is_the_mean_of_its_present_views():
    data, params = random_data(), plain_params(**LMVCAT.ablations["no_adaptive_fusion"])
    packing = Packing.of(data.view_mask, torch.device("cpu"))
    tokens = torch.randn(len(packing.rows), 8)
    mean = packing.spread(tokens).sum(dim=1) / packing.present.sum(dim=1, keepdim=True)
    assert_close(random_network(data, params).fusion(tokens, packing), mean)


def test_the_paper_preset_has_the_authors_size_on_corel5k():
    with torch.device("meta"):
        network = Network([100, 1000, 512, 4096, 4096, 4096], 260, LMVCAT(preset="paper").params)
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6, 1) == 81.2


def test_the_benchmarks_baseline_is_the_same_model():
    data, params = random_data(), plain_params()
    network, baseline = random_network(data, params), DenseLMVCAT(data.view_dims, 6, params)
    renames = {
        r"embedding\.first\.(\d)": r"embeddings.\1.0",
        r"embedding\.second\.(\d)": r"embeddings.\1.3",
        "blocks": "layers",
        r"qkv\.": "self_attn.in_proj_",
        r"\.out\.": ".self_attn.out_proj.",
        "attention_norm": "norm1",
        "feedforward_norm": "norm2",
        "expand": "linear1",
        "contract": "linear2",
        "fusion.weights": "view_weights",
        "cformer.class_tokens": "class_tokens",
    }
    weights = {n: w.t() if "first" in n else w for n, w in network.state_dict().items()}
    for ours, theirs in renames.items():
        weights = {re.sub(ours, theirs, name): weight for name, weight in weights.items()}
    baseline.load_state_dict(weights)
    batch = first_batch(data, params)
    views = [torch.tensor(view) for view in data.views]
    found = baseline.loss(views, batch.view_mask, batch.labels, batch.label_mask.float())
    assert_close(found, losses_of(network, batch, params)["loss"])

"""The successors against numbers from their authors' code."""

import pytest
import torch
from torch.nn import functional

import lmvcat
from lmvcat.methods.deep.parts.layers import gated_logits
from lmvcat.methods.deep.parts.presence import Presence
from lmvcat.methods.deep.scsd import nearest, spherical_kmeans
from lmvcat.methods.registry import SUCCESSORS
from lmvcat.training.step import with_draws
from lmvcat.training.terms import weighted_sum, weighted_terms
from tests.lmvcat.methods.deep.golden import BATCH, VIEWS, Golden

each_dtype = pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
DRAWS = {"sip": ["fused", "prototypes"], "drls": ["shared", "fused", "private", "labels"]}


def fix_chance_and_state(name, golden, monkeypatch):
    # A file has the average of ten draws, but for DRLS's labels.
    noise = [
        golden[f"draw/{key}"] * (1 if key == "labels" else 10**0.5) for key in DRAWS.get(name, [])
    ]
    monkeypatch.setattr(torch, "randn_like", golden.draw_in_turn(noise))
    if name == "mtd":
        starts = golden.arrays["draw/span_start"].astype(int)
        golden.use_integers([starts[golden.batch.present[:, v], v] for v in VIEWS])
    if name == "rank":
        golden.method.bank = functional.normalize(golden["input/bank"], dim=2).transpose(0, 1)
        golden.method.banked = golden.train.present.copy()
    if name == "scsd":
        golden.network.codebook.is_started = True


def named_outputs(name, out, golden):
    """What a file holds under `output/`, where our name or form is another."""
    method, network, found = golden.method, golden.network, dict(vars(out))
    found["scores"] = out.logits.sigmoid()
    found["graph"] = getattr(network, "graph", getattr(method, "graph", None))
    if name in ("sip", "drls"):
        found["means"], found["variances"] = out.experts if name == "sip" else out.shared
        found["fused_mean"], found["fused_variance"] = out.joint
    if name == "drls":
        found["private_means"], found["private_variances"] = out.private
        found["links"] = method.links
    if name == "aimnet":
        found["view_logits"] = gated_logits(
            out.codes, out.label_vectors, network.gate, network.head
        )
    if name == "rank":
        found["target_weights"] = method.target_weights(out, golden.batch)
    if name == "scsd":
        entries = nearest(out.codes.reshape(-1, 4), golden["param/codebook"]).view(12, 4, 2)
        found["entries"] = torch.where(golden.batch.view_mask[..., None], entries, -1)
    return found


def check_step(golden, stage=""):
    """One training pass: each loss, gradient and running statistic. Returns its output."""
    method, network = golden.method, golden.network
    out = method.forward(with_draws(method, golden.batch))
    terms = weighted_terms(method.losses(out, golden.batch))
    total = weighted_sum(terms)
    total.backward()
    losses = {
        name.removesuffix("_loss").replace("main", "classification"): value
        for name, (_, value) in terms.items()
    }
    assert {*losses, "total"} == golden.under(f"{stage}loss/").keys()
    for name, value in (losses | {"total": total}).items():
        golden.check(f"{stage}loss/{name}", value)
    gradients = {name: w.grad for name, w in network.named_parameters() if w.grad is not None}
    assert gradients.keys() == golden.weights(f"{stage}grad/").keys()
    for kind, ours in (("grad", gradients), ("after", network.state_dict())):
        for name, expected in golden.weights(f"{stage}{kind}/").items():
            golden.check(f"{kind} of {name}", ours[name], expected=expected)
    return out


@each_dtype
@pytest.mark.parametrize("name", SUCCESSORS)
def test_a_training_pass(name, dtype, monkeypatch):
    golden, decoded = Golden(name, dtype), []
    fix_chance_and_state(name, golden, monkeypatch)
    for decoder in getattr(golden.network, "decoder", []):
        decoder.register_forward_hook(lambda module, inputs, output: decoded.append(output))
    ours, mask = named_outputs(name, check_step(golden), golden), golden.batch.view_mask
    for key in golden.under("output/"):
        if key.startswith("reconstruction."):  # only present rows are decoded
            golden.check(f"output/{key}", decoded[int(key[-1])], mask[:, int(key[-1])])
        else:
            golden.check(f"output/{key}", ours[key], ~mask if key == "confidence" else ...)


@each_dtype
def test_a_pretraining_pass_of_drls(dtype, monkeypatch):
    golden = Golden("drls", dtype)
    golden.method.pretraining = True
    monkeypatch.setattr(torch, "randn_like", lambda _: golden["stage1/draw/shared"] * 10**0.5)
    check_step(golden, "stage1/")


@each_dtype
@pytest.mark.parametrize("name", SUCCESSORS)
def test_prediction(name, dtype):
    golden = Golden(name, dtype)
    # The authors' AIMNet predicts as it trains, from the rows of the batch.
    golden.network.train(name == "aimnet")
    if name == "scsd":
        golden.network.quality = golden["eval/quality"]
    golden.check("eval/scores", golden.method.forward(golden.train.take(BATCH)).logits.sigmoid())


@each_dtype
def test_aimnet_predicts_from_reference_rows(dtype):
    golden = Golden("aimnet", dtype)
    network, present = golden.network.eval(), golden.arrays["reference/view_mask"] > 0
    presence = Presence(present, torch.device("cpu"))
    views = [golden[f"reference/view.{v}"][present[:, v]] for v in VIEWS]
    network.reference_codes, network.reference_mask = network.encode(views, presence), presence.mask
    golden.check(
        "reference/scores", golden.method.forward(golden.train.take(BATCH)).logits.sigmoid()
    )


@each_dtype
def test_aimnet_drops_what_its_authors_drop(dtype, monkeypatch):
    golden = Golden("aimnet", dtype, dropout=0.2)
    kept = golden.under("dropout/")
    masks = iter([kept["table"], *kept["heads"], kept["joined"], kept["out"]])
    monkeypatch.setattr(functional, "dropout", lambda x, rate, *_: x * next(masks) / (1 - rate))
    golden.check("dropout/label_vectors", golden.network.label_vectors())


@each_dtype
def test_the_start_of_the_codebook(dtype):
    golden = Golden("scsd", dtype)
    points = golden["kmeans/points"]
    golden.check("kmeans/codebook", spherical_kmeans(points, points[golden["kmeans/start"].long()]))


@pytest.mark.parametrize(
    ("name", "millions"),
    {
        "dicnet": 187,
        "mtd": 289,
        "aimnet": 11,
        "sip": 29,
        "rank": 192,
        "drls": 59,
        "scsd": 93,
    }.items(),
)
def test_the_paper_preset_trains_as_many_parameters_as_the_authors_do_on_corel5k(name, millions):
    method = lmvcat.create(name, preset="paper")
    with torch.device("meta"):
        method.network = method.build([100, 1000, 512, 4096, 4096, 4096], 260)
    sizes = [weight.numel() for group in method.parameter_groups() for weight in group["params"]]
    # The counts are known to the million. SCSD's layers, as the golden file has them, make 92.5.
    assert abs(round(sum(sizes) / 1e6, 1) - millions) <= 0.5

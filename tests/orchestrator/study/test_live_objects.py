"""A study as a dict, with a Dataset and a class from a notebook."""

import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest

import lmvcat
from lmvcat.data.npz import save_dataset
from orchestrator.study.loading import load_study
from orchestrator.study.sources import Source
from tests.lmvcat.training.nets import Net
from tests.support import learnable_data

CELLS = """
import dataclasses, functools
import numpy as np, torch, lmvcat
import helper

SCALE, TABLE, UNUSED = 2.0, {"shift": np.ones(3), "gain": torch.ones(2)}, 1

@dataclasses.dataclass
class Settings:
    slope: float = 0.1

SETTINGS = Settings()

@torch.no_grad()
def start(layer):
    layer.bias.zero_()

def squash(x, power=1):
    return torch.nn.functional.leaky_relu(x, SETTINGS.slope) ** power * helper.factor()

class Part(torch.nn.Linear):
    def forward(self, x):
        return squash(super().forward(x)) * SCALE + float(TABLE["shift"].sum())

class Net(torch.nn.Module):
    def __init__(self, view_dims, n_labels, hidden: int = 8):
        super().__init__()
        self.parts = torch.nn.ModuleList([Part(dim, hidden) for dim in view_dims])
        self.head = torch.nn.Linear(hidden, n_labels)
        start(self.head)

    def forward(self, views, view_mask):
        codes = torch.stack([part(x) for part, x in zip(self.parts, views)], 1)
        return self.head((codes * view_mask[:, :, None]).sum(1))

class Mine(lmvcat.TorchMethod):
    class Params(lmvcat.TorchMethod.Params):
        hidden: int = 4
        epochs: int = 2

    def build(self, view_dims, n_labels):
        return Net(view_dims, n_labels, self.params.hidden)
"""
HELPER = "def factor():\n    return 1.0\n"


@pytest.fixture
def digest(tmp_path, monkeypatch):
    """Of the class `Mine`, in a new kernel that ran these cells."""

    def of(cells=CELLS, helper=HELPER):
        module = ModuleType("helper")
        module.__file__ = str(tmp_path / "helper.py")
        exec(helper, vars(module))
        monkeypatch.setitem(sys.modules, "helper", module)
        notebook = {"__name__": "__main__"}
        exec(cells, notebook)
        study = load_study({"dataset": learnable_data(), "method": notebook["Mine"]}, {})
        return study.specs[0].code.digest

    return of


@pytest.mark.parametrize(
    "cell",
    [
        "SCALE = 3.0",
        "TABLE['shift'][1] = 2",
        "TABLE['gain'][1] = 2",
        "SETTINGS.slope = 0.2",
        "def squash(x, power=1): return x",
        "squash.__defaults__ = (2,)",
        "start = torch.no_grad()(lambda layer: layer.bias.fill_(1))",
        "Part.forward = lambda self, x: x",
        "class Part(torch.nn.Linear): pass",
        "helper.factor = lambda: 2.0",
    ],
)
def test_an_edit_in_another_cell_changes_the_key(digest, cell):
    assert digest(CELLS + cell) != digest()


def test_a_new_kernel_comments_and_unused_values_change_no_key(digest):
    edited = "# Mine.\n" + CELLS.replace("        start(", "\n        # Why.\n        start(")
    assert digest(edited + "UNUSED = 2") == digest()


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("def squash(x): return x * globals()['SCALE']", r"squash calls globals\(\)"),
        ("def squash(x): import __main__", "squash imports __main__"),
        ("import threading; SCALE = threading.Lock()", "forward -> SCALE is a lock"),
        ("squash = functools.cache(squash)", "cannot be copied"),
    ],
)
def test_what_no_key_can_cover_is_refused(digest, cell, message):
    with pytest.raises(lmvcat.InputError, match=message):
        digest(CELLS + cell)


def test_a_class_from_a_file_has_the_keys_of_its_name_until_it_is_changed(monkeypatch):
    def entry(method):
        return load_study({"dataset": "digit_scenes", "method": method}, {}).specs[0].entry()

    named = entry("tests.lmvcat.training.nets:Net")
    assert entry(Net) == named
    assert entry(lmvcat.LMVCAT).name == "lmvcat"
    monkeypatch.setattr(Net, "codes", lambda self, views: views)
    assert entry(Net).source_digest != named.source_digest


def test_a_dicts_faults_are_named_and_it_is_left_as_it_was():
    study = {"dataset": [{"path": learnable_data(), "name": "a"}, learnable_data()], "folds": 2}
    assert [spec.name for spec in load_study(study, {"folds": 1}).datasets] == ["a", "data_2"]
    assert study["folds"] == 2
    assert isinstance(study["dataset"][1], lmvcat.Dataset)
    with pytest.raises(lmvcat.InputError, match="In the study: fold: unknown key"):
        load_study(study | {"fold": 1}, {})


@pytest.mark.slow
def test_both_engines_run_a_notebooks_classes_alike(tmp_path):
    (tmp_path / "helper.py").write_text(HELPER)
    program = f"""{CELLS}
import orchestrator, pathlib
rng = np.random.default_rng(0)
data = lmvcat.Dataset([rng.normal(size=(60, d)) for d in (3, 4)], rng.random((60, 3)) > .5)
study = dict(dataset=data, method=Mine, folds=1, baselines=[Net])
pathlib.Path("helper.py").write_text("1 / 0")  # what is loaded counts

def scores(out, **how):
    results = orchestrator.run(study, out=out, **how)
    assert results.complete
    return list(results.summary["macro_auc.mean"]), list(results.trials["key"])

first = scores("here", in_process=True)
assert scores("ray", address="local") == first
SCALE = -5.0
again = scores("here", in_process=True)
assert again[0] != first[0] and not set(again[1]) & set(first[1])
"""
    ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert ended.returncode == 0, (ended.stdout + ended.stderr).decode()


def read(dataset):
    study = load_study({"dataset": dataset, "method": "prior"}, {})
    source = Source(study.datasets[0], study.file)
    source.read()
    source.fold(source.conditions[0], 0)
    return source


def test_a_dataset_with_leaks_is_refused_until_they_are_allowed():
    twice = learnable_data().take(np.tile(np.arange(60), 2))
    with pytest.raises(lmvcat.InputError, match=r"Rows repeat: 60 of 120.*allow_leaks"):
        read(twice)
    assert "Rows repeat: 60 of 120" in read({"path": twice, "allow_leaks": True}).warning()


def test_a_loaded_dataset_brings_its_options_and_warnings(tmp_path):
    save_dataset(learnable_data().take(np.tile(np.arange(60), 2)), tmp_path / "twice.npz")
    loaded = lmvcat.load_dataset(tmp_path / "twice.npz", allow_leaks=True)
    assert "Rows repeat: 60 of 120" in read(loaded).warning()
    with pytest.raises(lmvcat.InputError, match="Give it to load_dataset"):
        read({"path": loaded, "allow_leaks": True})

"""A saved model of a user's class knows its code, and a method says what it is."""

import importlib
import json
import sys

import pytest
from pydantic import BaseModel

import lmvcat
from lmvcat.commands.predict import write_scores
from lmvcat.contract.ensemble import Ensemble
from lmvcat.contract.source import own_code, source_digest
from lmvcat.data.npz import save_dataset
from lmvcat.methods.registry import as_method, find_method
from tests.support import learnable_data

DATA = learnable_data(40)
FILES = {
    "own_model.py": """
import torch
from own_parts import scale
from lmvcat.methods.prior import Prior

class Mine(Prior):
    def predict_scores(self, data):
        from own_parts.late import power
        return (scale.FACTOR * super().predict_scores(data)) ** power()

class Net(torch.nn.Module):
    def __init__(self, view_dims, n_labels):
        super().__init__()
        self.head = torch.nn.Linear(view_dims[0], n_labels)

    def forward(self, views, view_mask):
        return 1.0 * self.head(views[0] * view_mask[:, :1])
""",
    "own_parts/__init__.py": "",
    "own_parts/scale.py": "FACTOR = 1.0\n",
    "own_parts/late.py": "def power():\n    from .deep import POWER\n    return 1.0 * POWER\n",
    "own_parts/deep.py": "POWER = 1.0\n",
    "own_parts/unused.py": "UNUSED = 1.0\n",
}
WARNING = "saved by other code"


def forget():
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Writes the files, and gives a function that changes one, as between two processes."""
    (tmp_path / "own_parts").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def change(name, old="1.0", new="0.5"):
        (tmp_path / name).write_text(FILES[name].replace(old, new))
        forget()

    yield change
    forget()


@pytest.mark.parametrize("file", [name for name in FILES if "__init__" not in name])
def test_a_model_warns_under_an_edit_of_any_module_that_it_imports(file, edit, tmp_path, caplog):
    lmvcat.create("own_model:Mine").fit(DATA).save(tmp_path / "model")
    edit(file, "\n", "  # a comment\n\n")
    lmvcat.load_model(tmp_path / "model", "own_model:Mine")
    assert not caplog.messages
    edit(file)
    lmvcat.load_model(tmp_path / "model", "own_model:Mine")
    assert (WARNING in caplog.text) == ("unused" not in file)


def test_a_plain_module_keeps_the_code_that_trained(edit, tmp_path, caplog):
    model = lmvcat.create("own_model:Net", epochs=1, device="cpu").fit(DATA)
    edit("own_model.py")
    model.save(tmp_path / "model")
    lmvcat.load_model(tmp_path / "model", "own_model:Net")
    assert WARNING in caplog.text
    caplog.clear()
    (tmp_path / "own_renamed.py").write_text(FILES["own_model.py"])
    lmvcat.load_model(tmp_path / "model", "own_renamed:Net")
    assert not caplog.messages


def test_predict_warns_of_an_ensembles_member(edit, tmp_path, caplog):
    model = Ensemble(weights={"a": 0.5, "b": 0.5}, methods=["prior", "own_model:Mine"])
    model.members = [lmvcat.create(name).fit(DATA) for name in model.params.methods]
    model.remember(DATA)
    model.save(tmp_path / "model")
    save_dataset(DATA, data := tmp_path / "data.npz")
    edit("own_parts/scale.py")
    write_scores(tmp_path / "model", str(data), tmp_path / "scores.csv", "own_model:Mine", [])
    assert f"2 was {WARNING}" in caplog.text


def test_built_in_and_older_models_have_no_digest_and_no_warning(edit, tmp_path, caplog):
    lmvcat.create("prior").fit(DATA).save(tmp_path / "model")
    path = tmp_path / "model" / "model.json"
    content = json.loads(path.read_text())
    assert content.pop("holds_training_data") is False  # which an older model lacks too
    assert list(content) == ["format", "method", "revision", "params", "signature"]
    path.write_text(json.dumps(content | {"method": "own_model:Mine"}))
    lmvcat.load_model(path.parent, "own_model:Mine")
    assert not caplog.messages


SAMPLE = rb'''
"""A docstring."""
import a.b as c
class A(B, metaclass=M):
    x: int = 0x10
    async def f(self, p, /, *q, r=None, s, **t) -> "A":
        try:
            return {**t, 1: [i async for i in q if i], None: ...}, u"\N{SNOWMAN}\d", b"b", 1e3j
        except* (E, F) as e:
            del p[1:, ::2]
match f"{x!r:>{w}.{p}f} {y=} {z:.2f}{z:}" "and" f"{{}}":
    case {"k": [1, *rest]} | A(x=None) if (n := lambda: -1): pass
'''


def test_known_source_digests_never_change():
    assert source_digest(SAMPLE) == (
        "82c40a6b22ebb260c37913d7d6099e8fd9f10d686c5301cadb5e2a393b0016a9"
    )


def test_only_what_can_change_a_result_changes_the_digest():
    same = [
        b"def f(a, b):\n    return [a, 'x']",
        b'"""M."""\r\ndef f(\r\n  a, b,\r\n):  # why\r\n\t"""F."""\r\n\treturn ([a, "x"])\r\n',
    ]
    assert len(set(map(source_digest, same))) == 1
    values = ["0", "0.0", "False", "None", "''", "b''", "'0'", "[]", "[[], a]", "[[a]]", "f'{a}'"]
    other = [f"x = {value}" for value in (*values, "a[1:]", "a[:1]", "(", "((")]
    other += ["if a:\n b\n c", "if a:\n b\nc", "if a:\n b\nelse:\n c"]
    assert len({source_digest(text.encode()) for text in other}) == len(other)


def test_a_method_that_declares_nothing_is_judged_by_its_code_and_parameters(edit):
    names = ("prior", "dm2l", "c2ae", "lmvcat", "own_model:Mine", "own_model:Net")
    assert [(m.uses_torch, m.epochs_parameter) for m in map(find_method, names)] == [
        (False, None),
        (False, "epochs"),
        (True, "epochs"),
        (True, "epochs"),
        (True, None),
        (True, "epochs"),
    ]
    edit(
        "own_model.py",
        FILES["own_model.py"],
        "from lmvcat.methods.prior import Prior\nclass Mine(Prior): pass",
    )
    assert not find_method("own_model:Mine").uses_torch


def test_a_declared_parameter_is_inherited_and_must_exist():
    class Boosted(find_method("prior")):
        class Params(BaseModel):
            rounds: int = 3

        epochs_parameter = "rounds"

    class Renamed(Boosted):
        class Params(BaseModel):
            epochs: int = 3

    assert as_method(Boosted).epochs_parameter == "rounds"
    with pytest.raises(lmvcat.InputError, match="epochs_parameter must be the name of one"):
        as_method(Renamed)


def test_a_library_installed_beside_the_users_files_is_not_their_code(tmp_path, monkeypatch):
    files = {
        "own_model.py": "import own_library, own_part\nclass Mine: ...\n",
        "own_part.py": "",
        "own_library/__init__.py": "",
        "own_library-1.dist-info/RECORD": "own_library/__init__.py,,\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    mine = importlib.import_module("own_model").Mine
    first = own_code(mine).digest
    (tmp_path / "own_library/__init__.py").write_text("X = 1\n")
    upgraded = own_code(mine).digest
    (tmp_path / "own_part.py").write_text("X = 1\n")
    edited = own_code(mine).digest
    forget()
    assert first == upgraded != edited

"""A saved estimator whose file was edited to name a function."""

import io
import json
from zipfile import ZipFile

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import lmvcat
from tests.support import learnable_data

LOGISTIC = "sklearn.linear_model:LogisticRegression"
DATA = learnable_data(labels=2)
MAKES_A_FOLDER = "sklearn.datasets.get_data_home"


class Selecting:
    def fit(self, x, y):
        self.steps = make_pipeline(SelectKBest(k=3), LogisticRegression()).fit(x, y)

    def predict_proba(self, x):
        return self.steps.predict_proba(x)


def node(loader, name, number, **rest):
    module, _, attribute = name.rpartition(".")
    return {
        "__loader__": loader,
        "__module__": module,
        "__class__": attribute,
        "__id__": number,
    } | rest


def arguments(*values):
    texts = [
        node("JsonNode", "builtins.str", 50 + n, content=json.dumps(value), is_json=True)
        for n, value in enumerate(values)
    ]
    return node("TupleNode", "builtins.tuple", 2, content=texts)


def keyed_by(key_type, key):
    types = node("ListNode", "builtins.list", 3, content=[key_type])
    return node("DictNode", "builtins.dict", 4, key_types=types, content={key: arguments()})


def crafted(place):
    called = node("TypeNode", MAKES_A_FOLDER, 5)
    given = {"__reduce__": {"args": arguments(place)}}
    as_text = keyed_by(node("TypeNode", "builtins.str", 5), place)
    return {
        "constructor": node(
            "ConstructorFromReduceNode", MAKES_A_FOLDER, 1, content=arguments(place)
        ),
        "a class's constructor": node(
            "ConstructorFromReduceNode", "sklearn.utils.Bunch", 1, content=arguments()
        ),
        "loss": node("LossNode", MAKES_A_FOLDER, 1, content=keyed_by(called, place), **given),
        "list": node("ListNode", "sklearn.pipeline.Pipeline", 1, content=[]),
        "key": keyed_by(called, place),
        "a class as key": keyed_by(node("TypeNode", "sklearn.pipeline.Pipeline", 5), place),
        "shared id": node("ListNode", "builtins.list", 1, content=[called, as_text]),
        "held": node("FunctionNode", MAKES_A_FOLDER, 1),
    }


def save_with(folder, attribute, value):
    lmvcat.create(LOGISTIC).fit(DATA).save(folder)
    arrays = load_file(folder / "weights.safetensors")
    with ZipFile(io.BytesIO(arrays["skops"])) as old, ZipFile(edited := io.BytesIO(), "w") as new:
        schema = json.loads(old.read("schema.json"))
        state = schema["content"][0]
        state["content"][attribute] = value
        state["key_types"]["content"].append(state["key_types"]["content"][0])
        for name in old.namelist():
            new.writestr(name, json.dumps(schema) if name == "schema.json" else old.read(name))
    arrays["skops"] = np.frombuffer(edited.getvalue(), np.uint8)
    save_file(arrays, folder / "weights.safetensors")


@pytest.mark.parametrize("way", crafted(""))
def test_opening_calls_nothing_that_the_file_names(tmp_path, way):
    save_with(tmp_path, "extra", crafted(str(tmp_path / "made"))[way])
    with pytest.raises(lmvcat.InputError, match=r"would call .*sklearn\."):
        lmvcat.load_model(tmp_path, LOGISTIC)
    assert not (tmp_path / "made").exists()


def test_a_file_replaces_no_method(tmp_path):
    save_with(tmp_path, "predict_proba", node("FunctionNode", "sklearn.preprocessing.scale", 1))
    with pytest.raises(lmvcat.InputError, match=r"as LogisticRegression\.predict_proba"):
        lmvcat.load_model(tmp_path, LOGISTIC)


def test_a_pipeline_keeps_its_scoring_function(tmp_path):
    model = lmvcat.create(Selecting).fit(DATA)
    model.save(tmp_path)
    opened = lmvcat.load_model(tmp_path, Selecting)
    assert np.array_equal(opened.predict_scores(DATA), model.predict_scores(DATA))

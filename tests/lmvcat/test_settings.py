import pickle
from typing import Literal

import pytest
from pydantic import Field

from lmvcat.settings import SettingError, Settings, suggest, validate
from lmvcat.spreadsheet import as_text


class Inner(Settings):
    size: int


class Outer(Settings):
    rate: float = Field(0.5, ge=0)
    samples: int | Literal["all"] = 8
    items: list[Inner] = Field(default_factory=list)


@pytest.mark.parametrize(
    ("values", "location", "said"),
    [
        ({"Rates": 1}, ("Rates",), "Did you mean 'rate'?"),
        ({"zzz": 1}, ("zzz",), "Valid names: rate, samples, items."),
        ({"rate": True}, ("rate",), "expected a number, got true"),
        ({"rate": -1}, ("rate",), "greater than or equal to 0; got -1"),
        ({"rate": float("nan")}, ("rate",), "finite"),
        ({"rate": None}, ("rate",), "got nothing"),
        ({"rate": "x" * 500}, ("rate",), "xxx..."),
        ({"samples": "some"}, ("samples",), "or 'all'; got 'some'"),
        ({"items": [{"size": 1}, {}]}, ("items", 1, "size"), "required"),
        ([1], (), "expected keys and values"),
    ],
)
def test_a_fault_has_a_place_and_a_short_message(values, location, said):
    with pytest.raises(SettingError) as caught:
        validate(Outer, values)
    assert caught.value.location == location
    assert said in str(caught.value)
    assert len(str(caught.value)) < 200


def test_an_error_moves_under_a_prefix_and_crosses_processes():
    error = pickle.loads(pickle.dumps(SettingError(("b", 0), "wrong.").under("a")))
    assert str(error) == "a.b.0: wrong."


def test_suggest_with_nothing_to_suggest():
    assert suggest("x", []) == "Valid names: none."


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "  =1", "\rx"])
def test_a_formula_is_made_text(cell):
    assert as_text(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["", "sky", "a=b", "-1.5e-3", "+2", "V+A"])
def test_other_cells_stay(cell):
    assert as_text(cell) == cell

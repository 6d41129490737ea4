import contextlib
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lmvcat import InputError
from lmvcat.data.reader_options import parse_option
from lmvcat.yaml_text import Document, YamlError, parse_assignment, to_yaml


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("010", 10),
        ("no", "no"),
        ("TRUE", True),
        ("~", None),
        ("1:30", "1:30"),
        ("2024-01-02", "2024-01-02"),
        ("'1'", "1"),
        ("[1_000, 0x10, .inf, =, <<]", ["1_000", "0x10", ".inf", "=", "<<"]),
        ("%YAML 1.1\n---\n[010, no]", [10, "no"]),
        ("{x: {choices: [1,2]}, y: m:M}", {"x": {"choices": [1, 2]}, "y": "m:M"}),
        ("{<<: {p: 1}, <<: {p: 2, q: 3}}", {"p": 1, "q": 3}),
        ("a:\t1\t# tabs", {"a": 1}),
        ("\ufeffa: 1\r\nb: 2\r\n", {"a": 1, "b": 2}),
        ("{1: x}", {"1": "x"}),
        ("a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}", {"a": {"p": 1, "q": 2}, "b": {"p": 1, "q": 3}}),
        ("a: 'x,\ty'", {"a": "x,\ty"}),
    ],
)
def test_values_are_what_people_mean(text, value):
    found = Document(text).value
    assert (found, type(found)) == (value, type(value))


def test_keys_and_items_remember_their_lines():
    lines = Document("# title\na:\n  b: 1\n  c:\n    - x\n    - y\n").lines
    assert [lines[place] for place in [("a",), ("a", "b"), ("a", "c", 1)]] == [2, 3, 6]


def test_an_alias_is_a_copy_so_that_an_override_changes_one_place():
    value = Document("a: &x {p: [1]}\nb: *x").value
    value["a"]["p"].append(2)
    assert value["b"] == {"p": [1]}


def test_a_file_for_ray_may_repeat_a_key():
    assert Document("a: 1\na: 2", last_key_wins=True).value == {"a": 2}


def test_what_is_written_means_the_same_in_yaml_1_1():
    assert (
        to_yaml({"b": ["no", "1e3", 1e-5], "a": None})
        == "b:\n- 'no'\n- '1e3'\n- 1.0e-05\na: null\n"
    )


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: 'a' is already set on line 1"),
        ("a:\n\tb: 1", "line 2: .*not tabs"),
        ("a: [1\nb: 2", "line 2: not valid YAML"),
        ("a: 1\nb: \x01", "line 2: holds a control character"),
        ("a: !!python/object/apply:os.getcwd []", "not supported"),
        ("{x:[1,2]}", "a space after each colon"),
        ("[a]: 1", "plain name"),
        ("a: !!map b", "not supported"),
        ("a: !!seq {b: c}", "not supported"),
        ('a: 1\nb: "\\UFFFFFFFF"', "line 2: .*no character"),
        ("a: &x [*x]", "nested over"),
        ("[" * 500, "nested over"),
        (BOMB, "fewer aliases"),
    ],
    ids=range(13),
)
def test_faults_name_their_line(text, said):
    with pytest.raises(YamlError, match=said) as caught:
        Document(text)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


TEXTS = st.text("ab \t\n:,#'\"-é1e.<~", max_size=6) | st.sampled_from(["null", "1e3", "<<", "no"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | TEXTS


@settings(max_examples=150)
@given(
    st.recursive(
        SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=6
    )
)
def test_what_is_written_reads_back(value):
    assert Document(to_yaml(value)).value == value


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"a1 \t\n:-,[]{}&*!|>'\"#%?\\", "<<", "!!int ", "!!map ", "\\U"])))
def test_any_text_is_read_or_refused_cleanly(pieces):
    with contextlib.suppress(YamlError):
        value = Document("".join(pieces)).value
        assert Document(to_yaml(value)).value == value


def test_assignments():
    assert parse_assignment("a.b=[1, x=y]") == ("a.b", [1, "x=y"])
    assert parse_assignment("a=") == ("a", None)
    for bad in ("a", "=1", "a=[1"):
        with pytest.raises(InputError):
            parse_assignment(bad)


@pytest.mark.parametrize("text", [",", "|", ";", "*_id", "1-3,5"])
def test_a_option_needs_no_yaml_quotes(text):
    assert parse_option(f"ignore={text}") == ("ignore", text)

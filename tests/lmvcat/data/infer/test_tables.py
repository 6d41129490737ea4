"""One CSV, TSV or Parquet table that holds everything."""

import gzip
import unicodedata

import numpy as np
import pandas as pd
import pytest

import lmvcat
from lmvcat.data import memory
from tests.lmvcat.data.data_files import assert_same, refusal
from tests.lmvcat.data.samples import EUROPEAN, TEXT

NAN = np.nan
EXPECTED = lmvcat.Dataset(
    [[[1.5, -2], [NAN, NAN], [0, 0]], [[1234.5, 0], [7, 8.25], [-1, 2]]],
    [[1, 0], [0, NAN], [NAN, 1]],
)


@pytest.fixture
def table(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


SAVED_AS = {
    "plain": TEXT,
    "windows": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": TEXT.replace("\n", "\r"),
    "utf-16": TEXT.replace(",", "\t").encode("utf-16"),
    "decomposed": unicodedata.normalize("NFD", TEXT),
    "spaces": TEXT.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in TEXT.splitlines()),
    "decimal comma": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands commas": TEXT.replace("1234.5", '"1,234.5"'),
    "typographic minus": TEXT.replace("-", "\N{MINUS SIGN}"),
    "excel's first line": "sep=;\n" + EUROPEAN,
    "title": "Survey,,,,,,\n,,,,,,\n" + TEXT,
    "comments": "# made: today\n# by: me\n" + TEXT,
    "blank rows": TEXT.replace("\nb", "\n\n  \nb") + ",,,,,,\n\n",
    "trailing delimiter": TEXT.replace("\n", ",\n"),
    "total": TEXT + "Total,1.5,-2,1240.5,10.25,1,1\n",
    "remarks": TEXT.replace("\n", ",checked\n").replace("café,checked", "café,remark"),
    "words for labels": TEXT.replace("0,1,0\n", "0,TRUE,no\n"),
    "NA": TEXT.replace("b,,,", "b,NA,NaN,"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_ordinary_ways_to_save_a_table_read_alike(table, way):
    data = lmvcat.load_dataset(table(SAVED_AS[way]))
    assert_same(data, EXPECTED)
    assert data.view_names == ["img", "txt"]
    assert data.label_names == ["label_sky", "label_café"]
    assert data.row_ids == ["a", "b", "c"]


def test_compression_and_a_named_encoding(table):
    path = table(gzip.compress(TEXT.encode("cp1252")), "DATA.CSV.gz")
    assert lmvcat.load_dataset(path, encoding="cp1252").label_names[1] == "label_café"
    assert "encoding=" in refusal(path, encoding="klingon")
    assert "cut short" in refusal(table(path.read_bytes()[:-20], "cut.csv.gz"))


def test_text_that_unpacks_beyond_memory_is_refused(table, monkeypatch):
    path = table(gzip.compress(b"0," * 2_000_000), "big.csv.gz")
    monkeypatch.setattr(memory, "free_bytes", lambda: 10**7)
    assert "GB of memory" in refusal(path)


@pytest.mark.parametrize(
    "options",
    [
        {"views": ["2-3", "4-5"], "labels": "6-"},
        {"views": "img_*,TXT*"},
        {"views": ["img", "txt_"], "labels": "label_"},
        {"views": {"x": ["img_1", 3], "y": "4:5"}, "labels": [6, 7], "id_column": 1},
    ],
)
def test_columns_are_selected_by_range_pattern_prefix_or_name(table, options):
    assert_same(lmvcat.load_dataset(table(TEXT), **options), EXPECTED)


def test_a_table_with_no_header_keeps_its_first_row(table):
    path = table(TEXT.partition("\n")[2])
    assert "labels=6-7" in refusal(path)
    assert_same(lmvcat.load_dataset(path, views="2-3,4-5", labels="6-7"), EXPECTED)


@pytest.mark.parametrize("header", ['"",x,z,class', "x,z,class", "Unnamed: 0,x,z,class"])
def test_the_row_index_of_pandas_or_r_is_no_feature(table, header):
    data = lmvcat.load_dataset(table(f"{header}\n1,0.5,2,cat\n2,0.25,3,dog\n"))
    assert data.views[0].tolist() == [[0.5, 2], [0.25, 3]]
    assert data.label_names == ["cat", "dog"]


@pytest.mark.parametrize(
    "cells",
    [
        ("hip hop;rock", "rock", "", "[]"),
        ("rock | hip hop", "rock|", "?", "[]"),
        ('"rock, hip hop"', "rock", "NA", "[]"),
        ("\"['hip hop', 'rock']\"", "['rock']", "", "[]"),
    ],
)
def test_a_column_of_tags(table, cells):
    data = lmvcat.load_dataset(table("x,tags\n" + "".join(f"0.5,{cell}\n" for cell in cells)))
    assert data.label_names == ["hip hop", "rock"]
    assert data.labels.tolist() == [[1, 1], [0, 1], [0, 0], [0, 0]]
    assert data.label_mask[:, 0].tolist() == [True, True, False, True]


def test_spellings_of_one_tag_are_merged_aloud(table, caplog):
    path = table("x,tags\n0.5,rock;jazz\n0.5,rock\n0.5,Rock.\n")
    assert lmvcat.load_dataset(path).labels.tolist() == [[1, 1], [0, 1], [0, 1]]
    assert "'Rock.' as 'rock'" in caplog.text
    assert lmvcat.load_dataset(path, label_coding="tags").n_labels == 3


def test_numbered_tags_are_not_decimals(table):
    data = lmvcat.load_dataset(table('x,tags\n0.5,"1,10"\n1.5,2\n'))
    assert data.label_names == ["1", "2", "10"]


def test_spaces_in_tags_are_not_guessed(table):
    path = table("x,tags\n0.5,sun sea\n0.5,sun\n0.5,sea\n")
    assert "label_coding=tags" in refusal(path)
    assert lmvcat.load_dataset(path, label_coding="tags").label_names == ["sea", "sun"]
    assert lmvcat.load_dataset(path, label_coding="classes").n_labels == 3


def test_a_doubtful_comma_is_not_guessed(table):
    path = table("x;class\n1,234;a\n5;b\n")
    assert "'1,234' in line 2, column 'x' may be 1234 or 1.234" in refusal(path)
    assert lmvcat.load_dataset(path, decimal=".").views[0][0, 0] == 1234
    assert lmvcat.load_dataset(path, decimal=",").views[0][0, 0] == np.float32(1.234)


def test_one_view_shows_the_decimal_mark_for_all(table):
    data = lmvcat.load_dataset(table("a_1;a_2;b_1;b_2;class\n1.234;1;0,5;1;x\n"))
    assert data.views[0].tolist() == [[1234, 1]]


def test_text_is_left_out_with_a_warning_or_coded_on_request(table, caplog):
    path = table("x,colour,class\n0.5,red,a\n1,blue,b\n2,green,a\n")
    assert lmvcat.load_dataset(path).view_dims == [1]
    assert "categorical=" in caplog.text
    coded = lmvcat.load_dataset(path, categorical="colour").views[0]
    assert coded.tolist() == [[0.5, 0, 0, 1], [1, 1, 0, 0], [2, 0, 1, 0]]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("1.5,-2", "1.5,", "no value in line 2, column 'img_2'"),
        ("8.25", "inf", "line 3, column 'txt_2' is infinite"),
        ("8.25", "1e60", "line 3, column 'txt_2' is infinite"),
        ("8.25", "#DIV/0!", "'#DIV/0!' in line 3, column 'txt_2'"),
        ("8.25", "8_25", "'8_25' in line 3"),
        ("7,8.25", ",", "Line 3 has no view"),
        ("-1,2,,1\n", "-", "Line 4 ('c,0,0,-') has 4 cells"),
        ("\nb", '\n"b', "Line 3 cannot be split"),
        (",0,?", ",0,2", "line 3, column 'label_café' is 2"),
        ("label_sky", "tags", "labels=tags"),
        ("label_", "", "labels=6-7"),
        (TEXT.partition("\n")[2], "", "no rows"),
        (TEXT, "", "empty"),
    ],
)
def test_faults_are_reported_with_their_place(table, old, new, said):
    assert said in refusal(table(TEXT.replace(old, new)))


def test_columns_outside_the_groups_are_not_guessed(table):
    path = table("age,a_1,a_2,b_1,b_2,class\n0.5,1,2,3,4,x\n")
    assert """views='{"a": "2-3", "b": "4-5", "other": "age"}'""" in refusal(path)
    assert lmvcat.load_dataset(path, views={"all": ["1-5"]}).view_dims == [5]


def test_a_view_may_not_hold_a_label(table):
    assert "is a label" in refusal(table(TEXT), views=["2-3", "4-6"], labels="6-7")


def test_parquet_with_lists(tmp_path):
    frame = pd.DataFrame(
        {
            "img": [[1.5, -2], None, [0, 0]],
            "txt": [[1234.5, 0], [7, 8.25], [-1, 2]],
            "tags": [["sky", "sea"], [], None],
        },
        index=["a", "b", "c"],
    )
    frame.to_parquet(path := tmp_path / "data.parquet")
    data = lmvcat.load_dataset(path)
    assert_same(
        data, lmvcat.Dataset(EXPECTED.views, [[1, 1], [0, 0], [NAN] * 2], EXPECTED.view_mask)
    )
    assert data.row_ids == ["a", "b", "c"]
    frame.assign(img=[[1.0], [1, 2], None]).to_parquet(path)
    assert "'img' has 1 numbers in row 1" in refusal(path)
    path.write_bytes(path.read_bytes()[:-9])
    assert "cut short" in refusal(path)

import bz2

import numpy as np
import pytest

import lmvcat
from tests.lmvcat.data.data_files import assert_same, refusal
from tests.lmvcat.data.samples import DENSE, HEADER, SPARSE

EXPECTED = lmvcat.Dataset(
    [[[1.5, 1, 0, 0, 0], [0, 0, 1, 0, 1], [-2, 0, 0, 1, 0]]], [[1, 0], [np.nan, 1], [0, 0]]
)
XML = """<labels xmlns="http://mulan.sourceforge.net/labels">
<label name="it's sad"><label name="loud"/></label></labels>"""


@pytest.mark.parametrize("rows", [DENSE, SPARSE])
def test_meka_files_dense_or_sparse_and_compressed(tmp_path, rows):
    (tmp_path / "songs.arff.bz2").write_bytes(bz2.compress((HEADER + rows).encode()))
    data = lmvcat.load_dataset(tmp_path / "songs.arff.bz2")
    assert_same(data, EXPECTED)
    assert data.label_names == ["it's sad", "loud"]


def test_mulan_files_take_their_labels_from_xml_or_a_option(tmp_path):
    path = tmp_path / "songs-train.arff"
    path.write_text(HEADER.replace("-C -2", "") + DENSE)
    assert "labels=" in refusal(path)
    assert_same(lmvcat.load_dataset(path, labels="4-5"), EXPECTED)
    (tmp_path / "other.xml").write_text(XML)
    assert_same(lmvcat.load_dataset(path, labels="other.xml"), EXPECTED)
    (tmp_path / "songs.xml").write_text(XML)
    assert_same(lmvcat.load_dataset(path), EXPECTED)
    assert lmvcat.load_dataset(path, views=[1, "2-3"]).view_dims == [1, 4]
    (tmp_path / "songs.xml").write_text(XML.replace("loud", "quiet"))
    assert "quiet" in refusal(path)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (HEADER + "1.5,C,no,1", "Line 10 ('1.5,C,no,1') should have 5 values"),
        (HEADER + "{0 1.5,3", "and brace closed"),
        (HEADER + "{5 1}", "index from 0 to 4"),
        (HEADER + "1,'C,no,1,0", "every quote"),
        (HEADER + "1,F,no,1,0", "'F' for 'key'"),
        (HEADER + "x,C,no,1,0", "'x' for 'beats per minute'"),
        (HEADER + "1,C,no,2,0", "which takes 0, 1"),
        (HEADER + "?,C,no,1,0", "no value in line 10, column 'beats per minute'"),
        (HEADER.replace("-C -2", "-C 9") + DENSE, "-C 9"),
        (HEADER.replace("REAL", "relational") + DENSE, "Line 3 has the type"),
        (HEADER.partition("@DATA")[0], "no @data"),
        (HEADER, "no rows"),
    ],
)
def test_faults_are_reported_with_their_line(tmp_path, text, said):
    (tmp_path / "bad.arff").write_text(text)
    assert said in refusal(tmp_path / "bad.arff")

"""A folder with one table for each view."""

import numpy as np
import pandas as pd
import pytest

import lmvcat
from tests.lmvcat.data.data_files import assert_same, refusal
from tests.lmvcat.data.samples import FILES

NAN = np.nan
EXPECTED = lmvcat.Dataset(
    [[[1, 2], [NAN, NAN], [5, 6.5]], [[0.5], [0.25], [0]]], [[1, 0], [0, NAN], [1, 1]]
)


@pytest.fixture
def folder(tmp_path):
    def save(files):
        for name, text in files.items():
            if text is not None:
                (tmp_path / name).write_text(text)
        return tmp_path

    return save


def test_files_are_joined_on_their_ids(folder):
    data = lmvcat.load_dataset(folder(FILES | {"README.txt": "hello", "._audio.csv": "junk"}))
    assert_same(data, EXPECTED)
    assert (data.view_names, data.label_names) == (["audio", "text"], ["sky", "sea"])
    assert data.row_ids == ["1", "2", "3"]


def test_a_shared_first_column_is_the_id_whatever_its_name(folder):
    files = {name: text.replace("id,", "patient,") for name, text in FILES.items()}
    files["text.tsv"] = "patient\tf1\n1\t0.5\n2\t0.25\n3\t0\n"
    assert_same(lmvcat.load_dataset(folder(files)), EXPECTED)


def test_a_row_that_the_labels_lack_has_unknown_labels(folder, caplog):
    data = lmvcat.load_dataset(folder(FILES | {"labels.csv": "id,tags\n3,sky;sea\n1,sky\n"}))
    assert data.row_ids == ["3", "1", "2.0"]
    assert data.label_mask[:, 0].tolist() == [True, True, False]
    assert "1 of 3 rows are not in labels.csv" in caplog.text


@pytest.mark.parametrize("absent", [",", "", "nan,nan"])
def test_without_ids_an_empty_row_is_an_absent_view(folder, absent):
    files = {"a.csv": f"1,2\n{absent}\n5,6.5\n", "b.csv": "0.5\n0.25\n0\n\n"}
    assert_same(lmvcat.load_dataset(folder(files | {"y.csv": "1,0\n0,?\n1,1\n"})), EXPECTED)


def test_a_stray_empty_line_does_not_shift_rows(folder):
    files = {"a.csv": "1.5\n\n2\n3\n", "b.csv": "4\n5\n6\n\n", "y.csv": "1\n2\n3\n\n"}
    data = lmvcat.load_dataset(folder(files))
    assert np.hstack(data.views).tolist() == [[1.5, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize("index", [True, False])
def test_frames_that_pandas_wrote_with_its_default_names(tmp_path, index):
    pd.DataFrame([[1, 2], [NAN, NAN], [5, 6.5]]).to_csv(tmp_path / "a.csv", index=index)
    pd.DataFrame([0.5, 0.25, 0]).to_csv(tmp_path / "b.csv", index=index)
    pd.DataFrame([[1, 0], [0, NAN], [1, 1]]).to_csv(tmp_path / "labels.csv", index=index)
    assert_same(lmvcat.load_dataset(tmp_path), EXPECTED)


def test_options_name_the_files(folder):
    path = folder(FILES | {"labels.csv": None, "moods.csv": FILES["labels.csv"]})
    assert "labels=moods.csv" in refusal(path)
    assert_same(lmvcat.load_dataset(path, labels="moods"), EXPECTED)
    data = lmvcat.load_dataset(path, labels="moods.csv", views={"t": "text.tsv", "a": "audio"})
    assert (data.view_names, data.view_dims) == (["t", "a"], [1, 2])
    assert lmvcat.load_dataset(path, labels="moods", ignore="audio.csv").view_dims == [1]
    assert lmvcat.load_dataset(path, labels="moods", ignore="f2").view_dims == [1, 1]


def test_the_labels_may_stand_in_a_view_file(folder):
    text = "id,f1,label_a,label_b\n1,0.5,1,0\n2,0.25,0,\n3,0,1,1\n"
    path = folder({"audio.csv": FILES["audio.csv"], "text.csv": text})
    data = lmvcat.load_dataset(path)
    assert_same(data.take(np.argsort(data.row_ids)), EXPECTED)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"audio.csv": "id,f\n1,2\n3,4\n1,5\n"}, "'1' in line 4, column 'id' is also in line 2"),
        ({"audio.csv": "id,f\n1,2\n,4\n"}, "audio.csv: There is no id in line 3"),
        ({"audio.csv": "id,f\ns1,2\ns2,4\n"}, "No id in audio.csv (s1, s2)"),
        ({"audio.csv": "f,g\n0.5,2\n1.5,4\n"}, "not audio.csv"),
        ({"audio.csv": "id,f,g\n1,2,\n"}, "audio.csv: There is no value in line 2, column 'g'"),
        ({"labels.csv": FILES["labels.csv"] + "4,1,1\n"}, "'4' (labels.csv, line 5) has no view"),
        ({"tags.csv": FILES["labels.csv"].replace("1,1,0", "1,0,0")}, "labels=labels.csv"),
        ({"audio.tsv": FILES["audio.csv"].replace("6.5", "7")}, "may be the same view"),
    ],
)
def test_faults_name_the_file_and_the_line(folder, change, said):
    assert said in refusal(folder(FILES | change))


def test_files_without_ids_must_be_equally_long(folder):
    path = folder({"a.csv": "0.5\n1\n", "b.csv": "1\n2\n3\n", "labels.csv": "1\n2\n1\n"})
    assert "a.csv 2, b.csv 3, labels.csv 3" in refusal(path)


def test_an_empty_folder(tmp_path):
    assert "but nothing" in refusal(tmp_path)

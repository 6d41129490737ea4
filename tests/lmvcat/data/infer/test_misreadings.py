"""Ordinary files that are easy to read wrongly with no error."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import lmvcat
from tests.lmvcat.data.data_files import assert_same, cell, refusal
from tests.lmvcat.data.layouts import framed, save_xlsx

RNG = np.random.default_rng(0)
A, B = (RNG.integers(-999, 999, (30, 3)) / 8 + 1 / 16 for _ in range(2))
Y, CLASSES = RNG.integers(0, 2, (30, 4)), RNG.integers(0, 3, 30)
IDS = [f"tea{n}" for n in range(30)]
BOTH = lmvcat.Dataset([A, B], Y)
HEAD, TAIL = slice(21), slice(21, None)


def part(pattern, rows, **matrices):
    return {pattern.format(name): matrix[rows] for name, matrix in matrices.items()}


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize("width", [3, 2])
def test_the_parts_of_a_view_are_paired_by_name(tmp_path, suffix, width):
    variables = part("{}_train", HEAD, audio=A, image=B[:, :width], y=Y)
    variables |= part("{}_test", TAIL, image=B[:, :width], audio=A, y=Y)
    path = tmp_path / f"d{suffix}"
    savemat(path, variables) if suffix == ".mat" else np.savez(path, **variables)
    assert_same(lmvcat.load_dataset(path), lmvcat.Dataset([A, B[:, :width]], Y))


@pytest.mark.parametrize("patterns", [("{}", "{}"), ("{}_train", "Test_{}")])
def test_so_are_those_in_a_file_for_each_part(tmp_path, patterns):
    audio = np.where(np.arange(30)[:, None] == 25, np.nan, A)
    np.savez(tmp_path / "train.npz", **part(patterns[0], HEAD, audio=audio, image=B, y=Y))
    np.savez(tmp_path / "test.npz", **part(patterns[1], TAIL, image=B, audio=audio, y=Y))
    assert_same(lmvcat.load_dataset(tmp_path), lmvcat.Dataset([audio, B], Y))


def test_a_copy_of_the_test_rows_in_another_order_is_no_further_part(tmp_path):
    np.savez(tmp_path / "d.npz", audio=A, image=B, y=Y)
    np.savez(tmp_path / "d_test.npz", **part("{}", TAIL, image=B, audio=A, y=Y))
    assert_same(data := lmvcat.load_dataset(tmp_path), BOTH)
    assert data.test_rows.tolist() == [*range(21, 30)]


def test_the_view_masks_of_all_parts_follow_the_first_order(tmp_path):
    present = 1 - np.eye(30, 2, -24, dtype=int)
    train = part("{}_train", HEAD, audio=A, image=B, y=Y, view_mask=present)
    test = part("{}_test", TAIL, image=B, audio=A, y=Y, view_mask=present)
    np.savez(tmp_path / "d.npz", **train, **test)
    assert_same(lmvcat.load_dataset(tmp_path), lmvcat.Dataset([A, B], Y, present))


def test_parts_with_other_views_are_refused(tmp_path):
    train = part("{}_train", HEAD, audio=A, image=B, y=Y)
    np.savez(tmp_path / "d.npz", **train, **part("{}_test", TAIL, video=A, image=B, y=Y))
    assert "the views image, video, but the first part has audio, image" in refusal(tmp_path)


def test_views_with_no_names_are_paired_in_order_with_a_warning(tmp_path, caplog):
    np.savez(tmp_path / "train.npz", **part("{}", HEAD, audio=A, image=B, y=Y))
    savemat(tmp_path / "test.mat", {"X": cell(A[TAIL], B[TAIL]), "y": Y[TAIL]})
    assert_same(lmvcat.load_dataset(tmp_path), BOTH)
    assert "taken to be the same, in that order" in caplog.text


@pytest.mark.parametrize(
    "name", ["text", "texture", "track", "transcript", "testosterone", "validity", "strain"]
)
@pytest.mark.parametrize("pattern", ["{{}}_{}", "{}_{{}}"])
def test_a_view_may_start_or_end_like_a_part(tmp_path, name, pattern):
    matrices = {"audio": A, name: B, "y": Y}
    train, test = pattern.format("train"), pattern.format("test")
    np.savez(tmp_path / "d.npz", **part(train, HEAD, **matrices), **part(test, TAIL, **matrices))
    assert_same(data := lmvcat.load_dataset(tmp_path), BOTH)
    assert data.view_names == ["audio", name]


@pytest.mark.parametrize(("first", "end"), [("0,1", ""), ("0,1,0", ",1"), ("0,1,oak", ",elm")])
def test_a_header_that_may_be_a_row_is_not_taken_in_silence(tmp_path, caplog, first, end):
    (tmp_path / "d.csv").write_text("\n".join([first, *(f"{a},{b}{end}" for a, b, _ in A)]))
    for header, n_rows in ((True, 30), (False, 31)):
        assert (
            len(lmvcat.load_dataset(tmp_path, views="1-2", labels=False, header=header)) == n_rows
        )
    assert not caplog.text
    assert len(lmvcat.load_dataset(tmp_path, views="1-2", labels=False)) == 30
    assert "header=false" in caplog.text


@pytest.mark.parametrize("first", [[1, 2, 3, 4], [0, 1, 2, 3]])
def test_ratings_that_count_up_are_not_dropped_as_a_header(tmp_path, first):
    ratings = np.r_[[first], np.random.default_rng(0).integers(0, 6, (30, 4))]
    np.savetxt(path := tmp_path / "d.csv", ratings, fmt="%d", delimiter=",")
    assert "header=false if it is a sample" in refusal(path, labels=False)
    for header, rows in ((False, ratings), (True, ratings[1:])):
        data = lmvcat.load_dataset(path, labels=False, header=header)
        np.testing.assert_array_equal(data.views[0], rows)


def test_fewer_samples_than_features_and_labels_are_not_turned(tmp_path):
    rng = np.random.default_rng(0)
    features, labels = rng.random((12, 40)), rng.integers(0, 2, (12, 40))
    np.savez(path := tmp_path / "d.npz", X=features, Y=labels)
    assert "allow 12 samples or 40" in refusal(path)
    assert_same(lmvcat.load_dataset(path, samples_in="rows"), lmvcat.Dataset([features], labels))


def test_a_row_that_may_be_a_header_is_refused_unless_another_file_counts_the_rows(tmp_path):
    np.savetxt(tmp_path / "d.csv", np.r_[[[0, 1, 2]], A], delimiter=",")
    assert "header=true if it is pandas' header" in refusal(tmp_path)
    for n_rows in (30, 31):
        np.save(tmp_path / "e.npy", np.ones((n_rows, 2)))
        assert len(lmvcat.load_dataset(tmp_path, labels=False)) == n_rows


def test_a_header_that_is_long_or_that_another_file_confirms_gets_no_warning(tmp_path, caplog):
    pd.DataFrame(np.c_[A, B]).to_csv(tmp_path / "a.csv", index=False)
    lmvcat.load_dataset(tmp_path)
    pd.DataFrame(A[:, :2]).to_csv(tmp_path / "a.csv", index=False)
    np.save(tmp_path / "labels.npy", Y)
    assert len(lmvcat.load_dataset(tmp_path)) == 30
    assert not caplog.text


@pytest.mark.parametrize(("name", "delimiter"), [("labels.txt", " "), ("labels.csv", ",")])
def test_equal_labels_with_no_names_all_stay(tmp_path, name, delimiter):
    labels = np.c_[Y[:, [0, 1, 1, 2, 1]], np.zeros((30, 2))]
    np.savetxt(tmp_path / "a.txt", A)
    np.savetxt(tmp_path / name, labels, "%d", delimiter)
    assert_same(lmvcat.load_dataset(tmp_path), lmvcat.Dataset([A], labels))
    np.savetxt(tmp_path / "d.csv", np.c_[A, labels], "%.10g", ",")
    assert_same(lmvcat.load_dataset(tmp_path / "d.csv", labels="4-"), lmvcat.Dataset([A], labels))


def melted(sample, ids):
    wide = framed(A, "f").assign(**{sample: ids, "class": CLASSES})
    return wide.melt([sample, "class"], var_name="assay")[:-4]


@pytest.mark.parametrize(
    ("sample", "ids"), [("SampleID", IDS), ("patient", IDS), ("sample", range(30))]
)
def test_a_long_table_is_refused(tmp_path, sample, ids):
    melted(sample, ids).to_csv(tmp_path / "d.csv", index=False)
    message = refusal(tmp_path)
    assert f"long: it has a line for each sample (column '{sample}')" in message
    assert len(lmvcat.load_dataset(tmp_path, views=4)) == 86


def test_ids_that_repeat_get_a_warning(tmp_path, caplog):
    melted("id", IDS).assign(limit=0.5).to_csv(tmp_path / "d.csv", index=False)
    assert len(lmvcat.load_dataset(tmp_path)) == 86
    assert "'tea0' names 3 rows" in caplog.text


SAMPLES = framed(A, "f").assign(Idx=range(1, 31), Class=CLASSES)
COMPOUNDS = pd.DataFrame({"Idx": [1, 2, 3], "Name": ["F_0", "F_1", "f_2"], "Mass": [0.5, 1.5, 2.5]})


@pytest.mark.parametrize("options", [{}, {"labels": "Class"}])
@pytest.mark.parametrize("is_workbook", [True, False])
def test_a_table_of_the_features_is_no_view(tmp_path, caplog, options, is_workbook):
    if is_workbook:
        save_xlsx(tmp_path / "d.xlsx", Data=SAMPLES, Compounds=COMPOUNDS)
    else:
        SAMPLES.to_csv(tmp_path / "Data.csv", index=False)
        COMPOUNDS.to_csv(tmp_path / "Compounds.csv", index=False)
    assert_same(lmvcat.load_dataset(tmp_path, **options), lmvcat.Dataset([A], np.eye(3)[CLASSES]))
    assert "lists the columns of" in caplog.text


def test_it_is_refused_where_those_columns_may_be_samples(tmp_path):
    SAMPLES.drop(columns="Class").to_csv(tmp_path / "counts.csv", index=False)
    COMPOUNDS.to_csv(tmp_path / "sheet.csv", index=False)
    assert "ignore=sheet.csv" in refusal(tmp_path)


def test_columns_named_after_the_samples_leave_the_other_views_in(tmp_path):
    pd.DataFrame(A @ A.T, IDS, IDS).to_csv(tmp_path / "alike.csv", index_label="id")
    framed(B, "f").assign(id=IDS).to_csv(tmp_path / "b.csv", index=False)
    framed(Y, "m").assign(id=IDS).to_csv(tmp_path / "labels.csv", index=False)
    assert lmvcat.load_dataset(tmp_path).view_dims == [30, 3]


TEXTS = [f"A tea, number {n}; mild" for n in range(30)]


@pytest.mark.parametrize(
    "files",
    [
        {"d.csv": {"text": TEXTS, "label": CLASSES}},
        {"d.csv": {"id": IDS, "title": TEXTS, "body": TEXTS, "tags": ["a;b"] * 30}},
        {"text.csv": {"id": IDS, "text": TEXTS}, "labels.csv": {"id": IDS, "class": CLASSES}},
        {"tea0.jpg": None, "labels.csv": {"filename": IDS, "label": CLASSES}},
        {"tea0.jpg": None, "labels.csv": {"image": IDS, "mild": Y[:, 0], "sweet": Y[:, 1]}},
        {"tea0.jpg": None},
    ],
)
def test_raw_text_and_images_are_sent_to_an_encoder(tmp_path, files):
    for name, columns in files.items():
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False)
    message = refusal(tmp_path)
    assert "pretrained encoder, as docs/data.md shows" in message
    assert "delimiter" not in message

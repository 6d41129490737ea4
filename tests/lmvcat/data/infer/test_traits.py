"""Habits of published data, each in forms of its own."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import lmvcat
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.source import read_source
from tests.lmvcat.data.data_files import assert_same, cell, hinted, refusal
from tests.lmvcat.data.layouts import framed, save_arff, save_libsvm, save_vecs, save_xlsx

RNG = np.random.default_rng(0)
A, B = (RNG.integers(-999, 999, (30, width)) / 8 + 1 / 16 for width in (3, 2))
Y = (RNG.random((30, 4)) < 0.5).astype(int)
CLASSES = RNG.integers(0, 3, 30)
IDS = RNG.permutation(900)[:30] + 10
TAGGED, CLASSED = lmvcat.Dataset([A, B], Y), lmvcat.Dataset([A, B], np.eye(3)[CLASSES])
FEATURES = pd.concat([framed(A, "a"), framed(B, "b")], axis=1)
TABLE = pd.concat([FEATURES, framed(Y, "label")], axis=1)
LAST_ROWS = list(range(21, 30))


def account(source, **options):
    return " ".join(read_source(source, ReaderOptions(**options)).notes)


@pytest.mark.parametrize("header", ["0,1,2,0,1,0", "0,1,2,0.1,1.1,0.2", "0,1,2,3,4,kind"])
def test_a_numbered_header_is_no_row(tmp_path, header):
    np.savetxt(tmp_path / "d.csv", np.c_[A, B, CLASSES], "%.10g", ",", header=header, comments="")
    assert_same(lmvcat.load_dataset(tmp_path / "d.csv", labels=6, views="1-3,4-5"), CLASSED)


def test_counts_that_start_like_a_header_are_refused_with_both_readings(tmp_path):
    (tmp_path / "d.csv").write_text("0,1,2,0\n3,0,2,1\n2,2,1,0\n0,3,3,1\n")
    said = refusal(tmp_path / "d.csv", labels=4)
    for header, n_rows in ((True, 3), (False, 4)):
        assert f"header={header}".lower() in said
        assert len(lmvcat.load_dataset(tmp_path / "d.csv", labels=4, header=header)) == n_rows


def test_the_other_files_tell_whether_a_first_row_is_a_header(tmp_path):
    np.save(tmp_path / "a.npy", A)
    pd.DataFrame(Y[:, :2]).to_csv(tmp_path / "y.csv", index=False)
    assert_same(lmvcat.load_dataset(tmp_path), lmvcat.Dataset([A], Y[:, :2]))
    rows = np.r_[[[0, 1]], Y[1:, :2]]
    np.savetxt(tmp_path / "y.csv", rows, "%d", ",")
    assert_same(lmvcat.load_dataset(tmp_path), lmvcat.Dataset([A], rows))


def test_ids_and_indexes_are_no_features(tmp_path):
    levels = pd.MultiIndex.from_arrays([IDS, CLASSES], names=["plot", "site"])
    TABLE.set_index(levels).to_parquet(tmp_path / "d.parquet")
    TABLE.assign(**{"id": IDS, "Unnamed: 0.1": range(30), "id.1": IDS}).to_csv(tmp_path / "d.csv")
    for name in ("d.parquet", "d.csv"):
        assert_same(data := lmvcat.load_dataset(tmp_path / name), TAGGED)
        assert data.row_ids == [*map(str, IDS)]
        assert "Ids are left out" in account(tmp_path / name)


def test_a_nominal_id_and_escaped_class_names(tmp_path):
    kinds = ["'a\\tb'", '"c\\nd"', "'it\\'s'"]
    head = f"@relation r\n@attribute x real\n@attribute code {{{','.join(f'c{i}' for i in IDS)}}}\n"
    rows = [f"{a},c{i},{kinds[k]}" for a, i, k in zip(A[:, 0], IDS, CLASSES, strict=True)]
    head += f"@attribute class {{{','.join(kinds)}}}\n@data\n"
    (tmp_path / "d.arff").write_text(head + "\n".join(rows))
    data = lmvcat.load_dataset(tmp_path / "d.arff")
    assert_same(data, lmvcat.Dataset([A[:, :1]], CLASSED.labels))
    assert (data.row_ids[0], data.label_names) == (f"c{IDS[0]}", ["a\tb", "c\nd", "it's"])


@pytest.mark.parametrize(
    "names", [("class", "class"), ("y", "y.1"), ("label_x", "label_y"), ("target", "copy")]
)
def test_a_repeat_of_the_label_column_is_no_feature(tmp_path, names):
    first, second = (pd.Series(CLASSES, name=name) for name in names)
    pd.concat([framed(A, "a"), first, framed(B, "b"), second], axis=1).to_csv(tmp_path / "d.csv")
    assert_same(lmvcat.load_dataset(tmp_path / "d.csv"), CLASSED)


def test_labels_in_each_file_must_agree(tmp_path):
    framed(A, "f").assign(id=IDS, target=CLASSES).to_csv(tmp_path / "a.csv", index=False)
    other = framed(B, "f").assign(id=IDS, target=CLASSES)[::-1]
    other.to_csv(tmp_path / "b.csv", index=False)
    assert_same(lmvcat.load_dataset(tmp_path), CLASSED)
    other.assign(target=CLASSES).to_csv(tmp_path / "b.csv", index=False)
    assert "they differ" in refusal(tmp_path)
    other.to_csv(tmp_path / "b.csv", index=False)
    pd.DataFrame({"id": IDS, "target": CLASSES}).to_csv(tmp_path / "labels.csv", index=False)
    assert_same(lmvcat.load_dataset(tmp_path), CLASSED)


def test_a_matrix_is_kept_whole_though_it_counts_its_rows(tmp_path):
    np.save(tmp_path / "a.npy", counting := np.c_[np.arange(30), A])
    np.save(tmp_path / "labels.npy", Y)
    assert_same(lmvcat.load_dataset(tmp_path), lmvcat.Dataset([counting], Y))


def test_a_feature_named_like_labels_is_a_doubt_unless_it_cannot_be_them(tmp_path, caplog):
    path, frame = tmp_path / "d.csv", framed(A, "f").assign(y=CLASSES)
    frame.assign(target_age=IDS % 7).to_csv(path, index=False)
    assert all(f"  labels={name}  gives" in refusal(path) for name in ("y", "target_age"))
    frame.assign(target_age=B[:, 0]).to_csv(path, index=False)
    with_age = lmvcat.Dataset([np.c_[A, B[:, 0]]], CLASSED.labels)
    assert_same(lmvcat.load_dataset(path), with_age)
    assert "labels=y, since nothing else fits" in caplog.text


def test_readings_that_give_the_same_data_are_no_doubt(tmp_path):
    savemat(
        tmp_path / "d.mat", {"X": cell(A, B), "Y": Y, "target": 2 * Y.T - 1, "W": np.ones((30, 2))}
    )
    assert_same(lmvcat.load_dataset(tmp_path), TAGGED)
    assert "every reading gives the same data" in account(tmp_path)


def test_each_run_of_binary_columns_is_offered(tmp_path):
    pd.concat([framed(Y, "m"), framed(A, "f").assign(new=Y[::-1, 0])], axis=1).to_csv(
        tmp_path / "d.csv", index=False
    )
    message = refusal(tmp_path)
    assert "labels=1-4  gives 30 rows, views [4], 4 labels" in message
    assert "labels=new  gives 30 rows, views [4, 3], 1 labels" in message


def test_three_label_values_are_refused_with_both_codings(tmp_path, caplog):
    np.savez(tmp_path / "d.npz", X=A, Y=np.where(np.eye(30, 4), -1, Y))
    question, first, second = refusal(tmp_path).splitlines()
    assert "(binary: 3.3% of them)" in question
    assert "keeps its trials with label_coding=signed" in question
    assert [first.split()[0], second.split()[0]] == ["label_coding=binary", "label_coding=signed"]
    assert lmvcat.load_dataset(tmp_path, label_coding="binary").label_mask.sum() == 116
    signed = lmvcat.load_dataset(tmp_path, label_coding="signed")
    np.testing.assert_array_equal(signed.label_mask, np.eye(30, 4) + Y > 0)
    assert not caplog.text


def test_a_feature_that_gives_a_label_away(tmp_path, caplog):
    TABLE.to_csv(tmp_path / "d.csv", index=False)
    lmvcat.load_dataset(tmp_path)
    assert not caplog.text
    TABLE.assign(b_2=0.1 * RNG.random(30) - Y[:, 2]).to_csv(tmp_path / "d.csv", index=False)
    assert lmvcat.load_dataset(tmp_path).view_dims == [3, 3]
    assert "'b_2' tells 'label_2'" in caplog.text


def test_what_is_left_out_is_named(tmp_path, caplog):
    framed(A, "f").to_csv(tmp_path / "a.csv", index=False)
    framed(Y, "m").to_csv(tmp_path / "labels.csv", index=False)
    savemat(tmp_path / "b.mat", {"X": B, "year": 2020, "who": "us"})
    np.save(tmp_path / "centres.npy", A[:5])
    np.save(tmp_path / "folds.npy", CLASSES)
    np.savez(tmp_path / "z.npz", X=np.c_[A, B], Y=Y)
    (tmp_path / "README.txt").write_text("Made by us.\nCite us, please.\n")
    (tmp_path / "paper.pdf").write_bytes(b"%PDF")
    assert_same(lmvcat.load_dataset(tmp_path), TAGGED)
    said = account(tmp_path) + caplog.text
    assert all(f"{name} is left out" in said for name in ("centres.npy", "z.npz", "README.txt"))
    assert "like a view: folds.npy" in said
    assert "Not read: paper.pdf" in said
    assert "Not used: year, who" in said


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("d.npz", {"header": True}),
        ("d.npz", {"id_column": "id"}),
        ("d.npz", {"tag_separator": ";"}),
        ("d.csv", {"samples_in": "rows"}),
        ("d.csv", {"view_mask": "W"}),
        ("d.parquet", {"encoding": "cp1252"}),
        ("d.xlsx", {"delimiter": ";"}),
    ],
)
def test_an_option_that_does_not_fit_the_format_warns(tmp_path, caplog, name, options):
    np.savez(tmp_path / "d.npz", X1=A, X2=B, Y=Y)
    TABLE.to_csv(tmp_path / "d.csv", index=False)
    TABLE.to_parquet(tmp_path / "d.parquet")
    save_xlsx(tmp_path / "d.xlsx", data=TABLE)
    assert_same(lmvcat.load_dataset(tmp_path / name, **options), TAGGED)
    assert f"The option {next(iter(options))} has no effect" in caplog.text


def halves(rows, x="X", y="Y"):
    return {x: cell(A[rows], B[rows]), y: Y[rows]}


HEAD, TAIL, ALL = slice(21), slice(21, None), slice(None)
MATLAB_SPLITS = {
    "t": halves(HEAD, "data", "target") | halves(TAIL, "data_t", "target_t"),
    "unmarked training part": halves(HEAD) | halves(TAIL, "X_test", "Y_test"),
    "test rows copied": halves(ALL) | halves(TAIL, "Xt", "Yt"),
    "whole and parts": halves(ALL) | halves(HEAD, "Xtr", "Ytr") | halves(TAIL, "Xte", "Yte"),
    "indices from 1": halves(ALL) | {"trainIdx": np.r_[1:22], "testIdx": np.r_[22:31]},
    "mask": halves(ALL) | {"test_mask": np.arange(30) > 20},
}


@pytest.mark.parametrize("way", MATLAB_SPLITS)
def test_splits_within_a_file(tmp_path, way):
    savemat(tmp_path / "d.mat", MATLAB_SPLITS[way])
    assert_same(data := lmvcat.load_dataset(tmp_path / "d.mat"), TAGGED)
    assert data.test_rows.tolist() == LAST_ROWS


def split_column(folder):
    TABLE.assign(subset=["Train"] * 18 + ["val"] * 3 + ["Test"] * 9).to_csv(folder / "d.csv")


def sheets(folder):
    notes = pd.DataFrame({"about": ["Made by us"]})
    save_xlsx(folder / "d.xlsx", notes=notes, test=TABLE[TAIL], train=TABLE[HEAD])


def parts_in_other_formats_and_orders(folder):
    TABLE[HEAD].to_csv(folder / "train.csv")
    TABLE[TAIL].reset_index(drop=True).iloc[:, ::-1].to_parquet(folder / "test.parquet")


def mulan_with_the_whole(folder):
    for name, view in (("a", A), ("b", B)):
        frame = pd.concat([framed(view, "f"), framed(Y, "m")], axis=1)
        for part, rows in (("", ALL), ("-train", HEAD), ("-test", TAIL)):
            save_arff(folder / f"{name}{part}.arff", frame[rows])
        tags = "".join(f'<label name="m_{n}"/>' for n in range(4))
        (folder / f"{name}.xml").write_text(f"<labels>{tags}</labels>")


def split_views_and_whole_labels(folder):
    savemat(folder / "a.mat", {"Xtrain": A[HEAD], "Xtest": A[TAIL]})
    np.save(folder / "b_tr.npy", B[HEAD])
    np.savetxt(folder / "b_te.txt", B[TAIL])
    save_vecs(folder / "annot.hvecs", Y)


def lists_of_rows(folder):
    np.savez(folder / "d.npz", X1=A, X2=B, Y=Y)
    np.savetxt(folder / "train_idx.txt", range(21), "%d")
    np.save(folder / "test_idx.npy", LAST_ROWS)


@pytest.mark.parametrize(
    "write",
    [
        split_column,
        sheets,
        parts_in_other_formats_and_orders,
        mulan_with_the_whole,
        split_views_and_whole_labels,
        lists_of_rows,
    ],
)
def test_splits_in_a_folder(tmp_path, write):
    write(tmp_path)
    assert_same(data := lmvcat.load_dataset(tmp_path), TAGGED)
    assert data.test_rows.tolist() == LAST_ROWS


def test_classes_and_categories_that_one_part_lacks(tmp_path):
    (tmp_path / "train.csv").write_text("x,hue,class\n0.5,red,2\n1.5,blue,0\n")
    (tmp_path / "test.csv").write_text("x,hue,class\n2.5,green,1\n")
    data = lmvcat.load_dataset(tmp_path, categorical="hue")
    assert data.views[0].tolist() == [[0.5, 0, 0, 1], [1.5, 1, 0, 0], [2.5, 0, 1, 0]]
    assert data.labels.argmax(axis=1).tolist() == [2, 0, 1]


def test_a_view_called_test_is_no_part(tmp_path):
    for name, matrix in (("blood", A), ("blood_test", B), ("labels", Y)):
        framed(matrix, "f").to_csv(tmp_path / f"{name}.csv", index=False)
    assert_same(data := lmvcat.load_dataset(tmp_path), TAGGED)
    assert data.test_rows is None


@pytest.mark.parametrize("first", [0, 1])
def test_libsvm_parts_and_new_data_need_not_use_every_index(tmp_path, first):
    view = np.where((np.arange(30) > 20)[:, None] & [True, False, True], 0, A.round())
    view[:, 1] = 1
    (folder := tmp_path / "set").mkdir()
    save_libsvm(folder / "set_train.txt", view[HEAD], Y[HEAD], first)
    save_libsvm(folder / "set_test.txt", view[TAIL], Y[TAIL], first)
    assert_same(data := lmvcat.load_dataset(folder), lmvcat.Dataset([view], Y))
    save_libsvm(tmp_path / "new.t", view[TAIL], first=first)
    assert_same(lmvcat.load_dataset(tmp_path / "new.t", like=data), lmvcat.Dataset([view[TAIL]]))


def test_several_data_sets_are_not_joined(tmp_path):
    savemat(tmp_path / "one.mat", halves(ALL))
    savemat(tmp_path / "two.mat", halves(ALL))
    assert "several data sets" in refusal(tmp_path)


@pytest.mark.parametrize("has_index", [False, True])
def test_a_table_that_starts_inside_its_sheet(tmp_path, has_index):
    TABLE.to_excel(tmp_path / "d.xlsx", startrow=3, startcol=2, index=has_index)
    assert_same(data := lmvcat.load_dataset(tmp_path / "d.xlsx"), TAGGED)
    assert data.view_dims == TAGGED.view_dims


def test_a_numbered_header_that_took_its_columns_format(tmp_path):
    rows = "".join(f"{n}.5,{n}.25,0.5,{n % 2}\n" for n in range(6))
    (tmp_path / "d.csv").write_text("0.00,1,2,0\n" + rows)
    assert len(lmvcat.load_dataset(tmp_path / "d.csv", labels=4)) == 6


def test_parts_of_variables_with_one_letter(tmp_path):
    parts = {"tr": HEAD, "te": TAIL}
    matrices = {"I": A, "T": B, "Y": Y}
    variables = {f"{n}_{p}": m[rows] for n, m in matrices.items() for p, rows in parts.items()}
    savemat(tmp_path / "d.mat", variables)
    assert_same(data := lmvcat.load_dataset(tmp_path / "d.mat"), TAGGED)
    assert data.test_rows.tolist() == LAST_ROWS


@pytest.mark.parametrize("names", [("tea.scale", "tea.scale.t"), ("tea_train", "tea_test")])
def test_libsvm_parts_under_their_own_names(tmp_path, names):
    for name, rows in zip(names, (HEAD, TAIL), strict=True):
        save_libsvm(tmp_path / name, A[rows], Y[rows])
    data = lmvcat.load_dataset(tmp_path)
    assert (data.labels.tolist(), data.test_rows.tolist()) == (Y.tolist(), LAST_ROWS)


def test_masks_in_files_of_their_own(tmp_path):
    present, known = np.ones((30, 2), int), np.ones_like(Y)
    present[:4, 0] = known[5:9, 1] = 0
    for name, matrix in {"a.dat": A, "b.data": B, "labels.txt": Y, "label_mask.txt": known}.items():
        np.savetxt(tmp_path / name, matrix)
    np.save(tmp_path / "mask.npy", present.T)
    data = lmvcat.load_dataset(tmp_path, **hinted(refusal(tmp_path))[0])
    assert (data.view_mask == present).all()
    assert (data.label_mask == known).all()
    pd.DataFrame({"b": present[:, 1], "a": present[:, 0]}).to_csv(
        tmp_path / "view_mask.csv", index=False
    )
    assert (lmvcat.load_dataset(tmp_path, ignore="mask.npy").view_mask == present).all()

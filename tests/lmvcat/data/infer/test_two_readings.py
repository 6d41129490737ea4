"""What a name or a punctuation mark alone must not decide, and formats that are refused by name."""

import gzip

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

import lmvcat
from lmvcat.data.npz import save_dataset
from tests.lmvcat.data.data_files import assert_same, converted, hinted, read_or_follow, refusal
from tests.lmvcat.data.layouts import framed

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::DeprecationWarning", "ignore:Cannot join columns"
)

RNG = np.random.default_rng(0)
A, B = (RNG.integers(-999, 999, (12, width)) / 8 + 1 / 16 for width in (3, 2))
IDS, Y = [f"s{row}" for row in range(12)], np.eye(3)[np.arange(12) % 3]
FIRST, SECOND = framed(A, "a").set_axis(IDS), framed(B, "b").set_axis(IDS)
KINDS = pd.DataFrame({"class": ["black", "green", "white"] * 4}, IDS)
BOTH = lmvcat.Dataset([A, B], Y)


def save(folder, files):
    for name, frame in files.items():
        frame.to_csv(folder / name, index_label="id")
    return folder


def written(folder, text):
    (folder / "d.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / "d.csv"


def test_text_is_utf8_unless_a_mark_or_the_option_says_otherwise(tmp_path):
    text = "x,class\n0.5,Peña\n1.5,Ávila\n"
    assert "encoding=cp1252" in refusal(written(tmp_path, text.encode("cp1252")))
    assert "UTF-16" in refusal(written(tmp_path, b"x\0,\0y\0\n\0001\0,\0002\0"))
    assert "no encoding 'hex'" in refusal(written(tmp_path, text), encoding="hex")
    for saved, stated in [("cp850", "cp850"), ("utf-16", "cp1252"), ("utf-8-sig", "latin-1")]:
        data = lmvcat.load_dataset(written(tmp_path, text.encode(saved)), encoding=stated)
        assert data.label_names == ["Peña", "Ávila"]


@pytest.mark.parametrize("fault", ["é".encode("cp1252"), b"x", b",1"])
def test_a_faulty_text_file_is_refused_and_not_left_out(tmp_path, fault):
    path = save(tmp_path, {"a.csv": FIRST, "b.txt": SECOND, "labels.csv": KINDS}) / "b.txt"
    (tmp_path / "about.txt").write_bytes("Made by us, in Ávila.\nCite us.\n".encode("cp1252"))
    assert_same(lmvcat.load_dataset(tmp_path), BOTH)
    path.write_bytes(path.read_bytes().replace(b"\ns5", fault + b"\ns5"))
    assert "b.txt: " in refusal(tmp_path)
    for text in ("", "id\tred\tamber\n"):
        path.write_text(text)
        assert "Export it again" in refusal(tmp_path)


@pytest.mark.parametrize("parts", [{"": slice(12)}, {"_train": slice(8), "_test": slice(8, 12)}])
def test_a_file_named_like_results_may_be_a_view(tmp_path, parts):
    for part, rows in parts.items():
        for name, matrix in {"a": A, "b_scores": B, "labels": Y}.items():
            np.save(tmp_path / f"{name}{part}.npy", matrix[rows])
    as_view, left_out = hinted(refusal(tmp_path))
    assert_same(lmvcat.load_dataset(tmp_path, **as_view), BOTH)
    assert lmvcat.load_dataset(tmp_path, **left_out).view_dims == [3]


def test_so_may_a_variable_named_like_folds(tmp_path):
    np.savez(tmp_path / "d.npz", audio=A, fold_change=B, y=Y, folds=np.ones((12, 2)))
    assert_same(read_or_follow(tmp_path), BOTH)


def test_a_models_view_may_be_named_like_labels(tmp_path):
    save(tmp_path, {"a.csv": FIRST, "target_genes.csv": SECOND, "labels.csv": KINDS})
    trained = lmvcat.load_dataset(tmp_path)
    (tmp_path / "labels.csv").unlink()
    assert lmvcat.load_dataset(tmp_path, like=trained, labels=False).view_dims == [3, 2]


@pytest.mark.parametrize(
    ("cells", "first", "second"),
    [
        (
            ["Tea", "Tea, NOS", "Mate, NOS"],
            ["Mate, NOS", "Tea", "Tea, NOS"],
            ["Mate", "NOS", "Tea"],
        ),
        (["sea;sky", "sea", "sun"], ["sea", "sky", "sun"], ["sea", "sea;sky", "sun"]),
        (["wild", "null", "NA"], ["null", "wild"], ["wild"]),
        (["EU", "NA", "AS"], ["AS", "EU"], ["AS", "EU", "NA"]),
    ],
)
def test_labels_with_two_readings_get_both(tmp_path, cells, first, second):
    save(tmp_path, {"d.csv": FIRST.assign(label=cells * 4)})
    found = [lmvcat.load_dataset(tmp_path, **hint) for hint in hinted(refusal(tmp_path))]
    assert [data.label_names for data in found] == [first, second]


def test_tags_that_combine_freely_need_no_option(tmp_path):
    save(tmp_path, {"d.csv": FIRST.assign(label=["sea, sky", "sky", "sky, sun"] * 4)})
    assert lmvcat.load_dataset(tmp_path).label_names == ["sea", "sky", "sun"]


def test_a_last_row_called_total_must_be_one(tmp_path):
    text = "id,x,z\na,1.5,2\nb,2.5,3\n"
    assert len(lmvcat.load_dataset(written(tmp_path, text + "Sum,4,5\n"))) == 2
    assert "Line 4 is called 'Sum'" in refusal(written(tmp_path, text + "Sum,0.5,7\n"))


@pytest.mark.parametrize(
    ("one", "other"),
    [("s-1", "S.1"), ("1s", "X1s"), ("s001", "s_1"), ("Peña", "Pena"), ("Peña", "PeÃ±a")],
)
def test_ids_that_nearly_match_are_refused(tmp_path, one, other):
    files = {"a.csv": FIRST, "labels.csv": KINDS}
    save(tmp_path, {name: frame.rename(index={"s1": one}) for name, frame in files.items()})
    save(tmp_path, {"b.txt": SECOND.rename(index={"s1": other})})
    assert f"'{one}' in a.csv nearly matches '{other}' in b.txt" in refusal(tmp_path)


def test_ids_that_one_file_tells_apart_are_two_samples(tmp_path):
    names = {"s0": "a+", "s1": "A-", "s2": "1-11", "s3": "11-1"}
    files = {"a.csv": FIRST.drop(["s0", "s2"]), "b.csv": SECOND.drop("s3"), "labels.csv": KINDS}
    save(tmp_path, {name: frame.rename(index=names) for name, frame in files.items()})
    assert len(lmvcat.load_dataset(tmp_path)) == 12


@pytest.mark.parametrize(
    "text",
    [
        "#Code,Long name,Other name\n#1,1,1\ntea,x,z\nt1,0.5,1\nt2,1.5,2\n",
        "# made by us, today\n#tea,x,z\nt1,0.5,1\nt2,1.5,2\n",
        "# a remark\n" * 50 + "tea,x,z\nt1,0.5,1\nt2,1.5,2\n",
        "id,x,z\n#1,0.5,1\n#2,1.5,2\n",
        "x,z\nt1,0.5,1\nt2,1.5,2\n",
        "x,z,\nt1,0.5,1,\nt2,1.5,2,\n",
    ],
)
def test_the_header_is_found_and_each_name_has_its_column(tmp_path, text):
    data = lmvcat.load_dataset(written(tmp_path, text))
    assert data.views[0].tolist() == [[0.5, 1], [1.5, 2]]
    assert [feature.name for feature in data.read_as.features["features"]] == ["x", "z"]


@pytest.mark.parametrize(
    "text",
    [
        "x,z,\nt1,0.5,1.5\nt2,1.5,2.5\n",
        "x,z\n0.25,0.5,1\n0.75,1.5,2\n",
        "tea,x\ntea1,0.5,1\ntea2,1.5,2\n",
        "tea,x,z,w\nt1,0.5,1\nt2,1.5,2\n",
    ],
)
def test_a_header_that_may_be_shifted_is_refused(tmp_path, text):
    assert "columns" in refusal(written(tmp_path, text))


def test_a_repeated_name_is_found_by_its_order_among_its_like(tmp_path):
    trained = lmvcat.load_dataset(written(tmp_path, "g,h,g,G\n1.5,2.5,3.5,4.5\n"), views="3-4,1-2")
    new = lmvcat.load_dataset(written(tmp_path, "G,g,g,h\n4.5,1.5,3.5,2.5\n"), like=trained)
    assert_same(new, trained)
    for header in ("g,h,G,k,m", "g,g,g,h,G"):
        assert "'g' fits" in refusal(written(tmp_path, f"{header}\n1.5,2,3,4,5\n"), like=trained)


def test_a_model_reads_new_data_as_it_was_trained_or_with_samples_in_rows(tmp_path):
    FIRST.T.to_csv(path := tmp_path / "d.csv")
    save_dataset(lmvcat.load_dataset(path, samples_in="columns"), tmp_path / "sent.npz")
    trained = lmvcat.load_dataset(tmp_path / "sent.npz")
    assert_same(lmvcat.load_dataset(tmp_path / "sent.npz", like=trained), trained)
    for frame in (FIRST[:3].T[::-1], FIRST[:3]):
        frame.to_csv(path)
        assert_same(lmvcat.load_dataset(path, like=trained), lmvcat.Dataset([A[:3]]))


def test_a_model_keeps_its_id_column_and_knows_numbers_as_names(tmp_path):
    codes = np.arange(12) * 7 + 100
    FIRST.assign(code=codes).to_csv(tmp_path / "a.csv", index=False)
    SECOND.assign(code=codes)[::-1].to_csv(tmp_path / "b.csv", index=False)
    trained = lmvcat.load_dataset(tmp_path, id_column="code")
    assert_same(lmvcat.load_dataset(tmp_path, like=trained), lmvcat.Dataset([A, B]))
    trained = lmvcat.load_dataset(written(tmp_path, "400,410\n0.5,1\n1.5,2\n"), header=True)
    assert_same(
        lmvcat.load_dataset(written(tmp_path, "410,400\n1,0.5\n2,1.5\n"), like=trained), trained
    )


def test_numbers_that_describe_features_or_samples_are_asked_about(tmp_path, caplog):
    table = pd.concat(
        [KINDS.assign(age=range(30, 42)), framed(np.c_[A, B], "g").set_axis(IDS)], axis=1
    ).T
    table.insert(0, "Entrez_Gene_Id", ["", "", *range(5)])
    table.assign(Mean=0.5).to_csv(path := tmp_path / "d.csv")
    left_out, _ = hinted(refusal(path, samples_in="columns"))
    assert left_out == {"ignore": ["Entrez_Gene_Id", "Mean", "age"]}
    data = lmvcat.load_dataset(path, samples_in="columns", **left_out)
    assert_same(data, lmvcat.Dataset([np.c_[A, B]], Y))
    assert not caplog.text


def test_the_file_of_groups_may_start_with_them(tmp_path):
    save(tmp_path, {"a.csv": FIRST, "labels.csv": KINDS})
    subjects = [f"p{row // 3}" for row in range(12)]
    pd.DataFrame({"subject": subjects, "id": IDS})[::-1].to_csv(tmp_path / "who.csv", index=False)
    assert lmvcat.load_dataset(tmp_path, groups="who.csv").groups == subjects


def test_a_refusal_of_a_wide_table_fits_on_a_screen(tmp_path):
    names = [
        f"P{number:03}Q{number * 7 % 13}" if number % 2 else f"O{number}" for number in range(1500)
    ]
    names = [f"{name[:5]}{'ABC'[n % 3]}{n}" if n % 4 else name for n, name in enumerate(names)]
    table = pd.DataFrame(RNG.random((12, 1500)).round(3), IDS, names).assign(flag=[0, 1] * 6)
    save(tmp_path, {"d.csv": table.assign(diagnosis=KINDS["class"])})
    data = read_or_follow(tmp_path)
    assert (data.view_dims, data.label_names) == ([1501], ["black", "green", "white"])


@pytest.mark.parametrize(("prefix", "genes"), [("", "features"), ("GSM1_it's_", "genes")])
def test_10x_genomics_files_are_refused_with_a_line_that_converts_them(
    tmp_path, monkeypatch, prefix, genes
):
    pytest.importorskip("anndata")
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "cells").mkdir()
    mmwrite(matrix := folder / f"{prefix}matrix.mtx", sparse.coo_array(A.T))
    (folder / f"{prefix}barcodes.tsv.gz").write_bytes(gzip.compress("\n".join(IDS).encode()))
    (folder / f"{prefix}{genes}.tsv").write_text("G1\ta\nG2\tb\nG3\ta\n")
    for source in (folder, matrix):
        assert_same(data := converted(source), lmvcat.Dataset([A]))
        assert data.row_ids == IDS


def test_so_is_their_hdf5_file(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        for name in ("barcodes", "data", "indices", "indptr", "shape"):
            file[f"matrix/{name}"] = [1, 2]
    assert "scanpy.read_10x_h5" in refusal(tmp_path / "d.h5")


@pytest.mark.parametrize("axis", [1, -1])
def test_so_is_mudata_with_another_axis(tmp_path, monkeypatch, axis):
    anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
    monkeypatch.chdir(tmp_path)
    members = (
        {"one": FIRST[:6], "two": FIRST[6:]} if axis == 1 else {"one": FIRST, "two": 2 * FIRST}
    )
    whole = mudata.MuData({name: anndata.AnnData(x) for name, x in members.items()}, axis=axis)
    whole.obs["class"] = KINDS["class"]
    whole.write(tmp_path / "d.h5mu")
    assert_same(converted(tmp_path / "d.h5mu"), lmvcat.Dataset([A] if axis == 1 else [A, 2 * A], Y))


def test_a_model_keeps_that_numbers_are_the_samples_ids(tmp_path):
    FIRST.set_axis(range(100, 124, 2)).T.to_csv(path := tmp_path / "d.csv", index_label="7")
    trained = lmvcat.load_dataset(path, samples_in="columns", header=True)
    assert lmvcat.load_dataset(path, like=trained).row_ids == trained.row_ids
    assert trained.row_ids[:2] == ["100", "102"]

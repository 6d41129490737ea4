"""Cohorts as they are published: sheets of samples, groups, and samples in columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite, savemat

import lmvcat
from tests.lmvcat.data.data_files import assert_same, hinted, refusal, write_csv

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

IDS = [f"s{row}" for row in range(12)]
SUBJECTS = [f"p{row // 3}" for row in range(12)]
KINDS = ["black", "green", "white"] * 4
NUMBERS = np.arange(84).reshape(12, 7) * 37 % 101 / 4
SMELL = pd.DataFrame(NUMBERS[:, :4], IDS, ["hay", "malt", "kind_acid", "smoke"])
COLOUR = pd.DataFrame(NUMBERS[:, 4:], IDS, ["red", "amber", "gold"]).iloc[:2:-1]  # lacks three
SHEET = pd.DataFrame({"Subject": SUBJECTS, "doi": "10.1/x", "kind": KINDS, "age": 3.5}, IDS)
DATA = lmvcat.Dataset([COLOUR.reindex(IDS), SMELL], np.eye(3)[np.arange(12) % 3], groups=SUBJECTS)
NAMED = {"labels": "kind", "groups": "Subject"}
VIEWS = {"views": "colour.csv,smell.csv"}


def in_rows(folder, sheet=SHEET):
    for name, frame in {"smell": SMELL, "colour": COLOUR, "metadata": sheet}.items():
        frame.to_csv(folder / f"{name}.csv", index_label="Sample")
    return folder


def in_columns(folder):
    SMELL.T.to_csv(folder / "smell.csv", index_label="probe")
    COLOUR.T.to_csv(folder / "colour.csv", index_label=False)  # as R writes it
    SHEET.reset_index(names="run").iloc[:, [1, 0, 2, 3, 4]].to_csv(folder / "runs.csv", index=False)
    return folder


def annotated(frame, obs=None, is_sparse=False):
    anndata = pytest.importorskip("anndata")
    values = sparse.csc_matrix(frame.to_numpy()) if is_sparse else frame.to_numpy()
    obs = pd.DataFrame({} if obs is None else obs.to_dict("list"), list(frame.index))
    return anndata.AnnData(values, obs, pd.DataFrame(index=list(frame.columns)))


def as_h5ad(folder):
    annotated(SMELL, SHEET).write_h5ad(folder / "smell.h5ad")
    annotated(COLOUR, is_sparse=True).write_h5ad(folder / "colour.h5ad")
    return folder


def as_h5mu(folder):
    mudata = pytest.importorskip("mudata")
    views = {"colour": annotated(COLOUR, is_sparse=True), "smell": annotated(SMELL, SHEET)}
    mudata.MuData(views).write(folder / "teas.h5mu")
    return folder / "teas.h5mu"


def as_mtx(folder):
    for name, frame in {"smell": SMELL, "colour": COLOUR}.items():
        mmwrite(folder / f"{name}.mtx", sparse.coo_array(frame.T.to_numpy()))
        (folder / f"{name}.docs").write_text("\n".join(frame.index) + "\n")
        (folder / f"{name}.terms").write_text("\n".join(frame.columns))
    lines = [f"{kind}: {','.join(IDS[n::3])}" for n, kind in enumerate(KINDS[:3])]
    (folder / "teas.clist").write_text("\n".join(lines))
    write_csv(folder / "who.csv", [["id", "person"], *zip(IDS, SUBJECTS, strict=True)])
    return folder


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (in_rows, NAMED | VIEWS),
        (in_columns, NAMED | {"samples_in": "columns"}),
        (in_columns, NAMED | VIEWS | {"samples_in": "columns"}),
        (as_h5ad, NAMED),
        (as_h5mu, NAMED),
        (as_mtx, {"groups": "who.csv"}),
    ],
)
def test_every_layout_gives_the_same_cohort(tmp_path, caplog, write, options):
    data = lmvcat.load_dataset(write(tmp_path), **options)
    assert_same(data, DATA)
    assert (data.row_ids, data.groups, data.label_names) == (IDS, SUBJECTS, KINDS[:3])
    assert [feature.name for feature in data.read_as.features["smell"]] == list(SMELL)
    assert data.digest()[:16] == "0401fb559c4cad66"
    assert not caplog.text


def test_a_subject_that_repeats_is_warned_of_until_an_option_answers(tmp_path, caplog):
    lmvcat.load_dataset(in_rows(tmp_path), **VIEWS, labels="kind", groups=False)
    assert not caplog.text
    lmvcat.load_dataset(tmp_path, **VIEWS, labels="kind")
    assert "groups=Subject keeps" in caplog.text


def test_a_sheet_may_list_more_samples_but_every_row_needs_a_group(tmp_path, caplog):
    more = pd.concat([SHEET.iloc[:1].rename(index={"s0": "lost"}), SHEET])
    assert lmvcat.load_dataset(in_rows(tmp_path, more), **VIEWS, **NAMED).digest() == DATA.digest()
    assert "are in no view, and are left out: lost" in caplog.text
    assert "no group: s0" in refusal(in_rows(tmp_path, SHEET[1:]), **VIEWS, **NAMED)
    blank = in_rows(tmp_path, SHEET.replace("p1", "NA"))
    assert "no group in line 5, column 'Subject'" in refusal(blank, **VIEWS, **NAMED)
    assert "groups names 'infant'" in refusal(tmp_path, **VIEWS, labels="kind", groups="infant")


@pytest.mark.parametrize("write", [in_rows, in_columns, as_h5ad])
def test_with_no_option_it_is_refused_with_a_hint_that_works(tmp_path, write):
    (hint,) = [h for h in hinted(refusal(write(tmp_path))) if h.get("labels") == "kind"]
    assert_same(lmvcat.load_dataset(tmp_path, **hint), DATA)


def test_groups_come_from_a_column_a_variable_or_a_file_and_are_no_feature(tmp_path):
    numbers = np.arange(12) // 3 + 7
    table = SMELL.assign(who=[f"{n:0{1 + row % 3}}" for row, n in enumerate(numbers)], label=KINDS)
    table.to_csv(tmp_path / "one.csv", index=False)
    savemat(tmp_path / "one.mat", {"X": SMELL.to_numpy(), "Y": DATA.labels, "who": numbers})
    (folder := tmp_path / "arrays").mkdir()
    for name, array in {"smell": SMELL, "labels": DATA.labels, "who": numbers}.items():
        np.save(folder / name, array)
    expected = lmvcat.Dataset([SMELL], DATA.labels, groups=numbers).digest()
    for source in ("one.csv", "one.mat", "arrays"):
        assert lmvcat.load_dataset(tmp_path / source, groups="who").digest() == expected


def test_a_number_reaches_a_column_of_a_matrix(tmp_path):
    matrix = np.column_stack([NUMBERS, np.arange(12) // 3, np.arange(12) % 3 + 1])
    savemat(tmp_path / "teas.mat", {"num": matrix})
    np.save(tmp_path / "turned.npy", matrix.T)
    expected = lmvcat.Dataset([NUMBERS[:, :4], NUMBERS[:, 4:]], DATA.labels, groups=SUBJECTS)
    for name, lie in (("teas.mat", None), ("turned.npy", "columns")):
        data = lmvcat.load_dataset(
            tmp_path / name, views="1-4,5-7", groups=8, labels=9, samples_in=lie
        )
        assert_same(data, expected)
        assert data.digest() == expected.digest()


def test_a_turned_table_may_have_numbers_for_names_annotations_and_its_classes(tmp_path):
    rows = [["entrez", "length", *IDS], *([7 * n + 3, 900, *NUMBERS[:, n]] for n in range(7))]
    write_csv(path := tmp_path / "counts.csv", [*rows, ["class", "", *KINDS]])
    data = lmvcat.load_dataset(path, samples_in="columns", ignore="length")
    assert_same(data, lmvcat.Dataset([NUMBERS], DATA.labels))
    rows[2][3] = "1.2.3"
    write_csv(path, rows)
    assert "in column 4, row '10'" in refusal(path, samples_in="columns")


def test_numbers_in_the_first_row_need_the_option_header(tmp_path):
    write_csv(path := tmp_path / "a.csv", [["mz", *range(100, 124, 2)], *SMELL.T.itertuples()])
    assert "header=true" in refusal(path, samples_in="columns")
    data = lmvcat.load_dataset(path, samples_in="columns", header=True)
    assert (data.view_dims, data.row_ids[:2]) == ([4], ["100", "102"])


def test_a_data_set_is_read_as_before_with_a_newer_kind_of_file_beside_it(tmp_path, caplog):
    SMELL.assign(label=KINDS).to_csv(tmp_path / "smell.csv")
    mmwrite(tmp_path / "other.mtx", NUMBERS)
    assert lmvcat.load_dataset(tmp_path).view_dims == [4]
    assert "other.mtx is not read" in caplog.text
    assert lmvcat.load_dataset(tmp_path, views="smell.csv,other.mtx").view_dims == [4, 7]


def test_a_models_features_are_found_by_name_in_anndata(tmp_path):
    trained = lmvcat.load_dataset(as_h5ad(tmp_path) / "smell.h5ad", labels="kind")
    annotated(SMELL.iloc[:, ::-1].assign(new=1.0)).write_h5ad(tmp_path / "new.h5ad")
    found = lmvcat.load_dataset(tmp_path / "new.h5ad", like=trained)
    np.testing.assert_array_equal(found.views[0], trained.views[0])


@pytest.mark.parametrize(("write", "name"), [(as_h5ad, "smell.h5ad"), (as_mtx, "smell.mtx")])
def test_a_cut_file_says_so(tmp_path, write, name):
    path = write(tmp_path) / name
    path.write_bytes(path.read_bytes()[:200])
    assert "cut short" in refusal(path)

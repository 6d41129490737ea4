import csv
import json
import subprocess
import sys

import numpy as np
import pytest

import lmvcat
from lmvcat.cli import main
from lmvcat.data.fold_file import read_fold_file
from lmvcat.data.npz import save_dataset
from tests.lmvcat.data.data_files import write_csv, write_folder
from tests.support import learnable_data

_BASE = learnable_data(labels=3)
DATA = lmvcat.Dataset(
    _BASE.views, _BASE.labels, view_names=["a", "b", "c"], label_names=["=1+1", "café", "sky"]
)
TINY = ["width=16", "embedding_width=16", "feedforward_width=16", "params.epochs=3"]


def exit_code(*arguments):
    with pytest.raises(SystemExit) as caught:
        main([str(argument) for argument in arguments])
    return caught.value.code


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("data"), DATA)


@pytest.fixture(scope="module")
def model(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    assert exit_code("train", folder, "--out", path, *TINY) == 0
    return path


def predicted(model, source, *options):
    out = source.parent / f"{source.name}.scores"
    assert exit_code("predict", model, source, "--out", out, *options) == 0
    with out.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    return header, {row[0]: [float(score) for score in row[1:]] for row in rows}


def test_help_imports_nothing_heavy():
    code = (
        "import sys, atexit; from lmvcat.cli import main; "
        "atexit.register(lambda: print(*sys.modules)); main(['train', '--help'])"
    )
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "--method" in words
    assert not {"numpy", "torch", "pandas", "scipy"} & set(words)


def test_info(tmp_path, capsys):
    gappy = lmvcat.make_fold(DATA, view_missing=0.5, label_missing=0.3).train
    assert exit_code("info", write_folder(tmp_path, gappy), "--json") == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["samples"], facts["view_dims"], facts["labels"]) == (84, [6, 4, 5], 3)
    assert facts["view_missing"] == (~gappy.view_mask).mean()
    assert facts["label_missing"] == (~gappy.label_mask).mean()
    assert exit_code("info", tmp_path, "labels=false", "zero_rows=data") == 0
    text = capsys.readouterr().out
    assert "labels   none" in text
    assert "joined on column 'id'" in text


def test_folds_are_those_of_make_fold(folder, tmp_path):
    settings = ["view_missing=50%", "label_missing=0.7", "folds=2", "seed=3"]
    assert exit_code("folds", folder, "--out", tmp_path, *settings) == 0
    (path,) = tmp_path.glob("*_MaskRatios_0.5_LabelMaskRatio_0.3_TraindataRatio_0.7.mat")
    expected = [lmvcat.make_fold(DATA, 0.5, 0.7, index=n, seed=3).layout.digest() for n in (0, 1)]
    assert [layout.digest() for layout in read_fold_file(path, DATA, None)[1]] == expected


def test_train_shows_progress_and_scores(folder, tmp_path, capsys):
    assert exit_code("train", folder, "--out", tmp_path / "new" / "model", *TINY) == 0
    printed = capsys.readouterr()
    assert "epoch 3/3" in printed.err
    assert "Validation rows: AP 0." in printed.out


def test_train_another_method_on_all_rows(folder, tmp_path):
    assert exit_code("train", folder, "--out", tmp_path, "--method", "prior", "train_ratio=1") == 0
    scores = lmvcat.load_model(tmp_path).predict_scores(DATA)
    np.testing.assert_allclose(scores[0], DATA.labels.mean(axis=0), rtol=1e-6)


def test_predict_names_rows_and_labels_safely(model, folder):
    header, scores = predicted(model, folder)
    assert header == ["id", "'=1+1", "café", "sky"]
    expected = lmvcat.load_model(model).predict_scores(DATA)
    np.testing.assert_allclose([scores[f"s{row}"] for row in range(120)], expected, atol=1e-6)


@pytest.mark.parametrize("files", [["c"], ["a", "c"]])
def test_predict_finds_views_and_columns_by_name(model, tmp_path, capsys, files):
    (new := tmp_path / "new").mkdir()
    for name in files:
        view = DATA.views["abc".index(name)]
        columns = [f"f{n}" for n in range(view.shape[1])]
        write_csv(new / f"{name}.csv", [[*columns[::-1], "id"], [*view[0, ::-1], "@me"]])
    mask = [[name in files for name in "abc"]]
    expected = lmvcat.load_model(model).predict_scores(DATA.take([0], np.array(mask * 120)))
    np.testing.assert_allclose(predicted(model, new)[1]["'@me"], expected[0], atol=1e-6)
    assert "absent from every row" in capsys.readouterr().err


def test_predict_reads_a_table_as_train_did(tmp_path):
    rows = [
        [n / 7, ("red", "green", "blue")[n % 3], n % 4 / 3, n % 2, n % 3 == 0] for n in range(30)
    ]
    write_csv(old := tmp_path / "old.csv", [["p", "colour", "q", "odd", "third"], *rows])
    options = ["views=[1-2,3]", "labels=4-5", "categorical=colour", "allow_leaks=true"]
    assert exit_code("train", old, "--out", tmp_path / "m", *options, *TINY) == 0
    write_csv(new := tmp_path / "new.csv", [["q", "colour", "p"], rows[4][2::-1], [0.5, "", ""]])
    scores = predicted(tmp_path / "m", new)[1]
    assert scores["1"] == pytest.approx(predicted(tmp_path / "m", old)[1]["5"], abs=1e-6)
    assert len(scores) == 2


def test_bad_input_gives_one_message_and_exit_2(model, folder, tmp_path, capsys):
    save_dataset(learnable_data(view_dims=(6, 4)), other := tmp_path / "other.npz")
    wrong_name = tmp_path / "x_MaskRatios_0.5_LabelMaskRatio_0.5_TraindataRatio_0.7.mat"
    cases = {
        "no file or folder": ["info", tmp_path / "absent.csv"],
        "Did you mean 'labels'": ["info", folder, "lables=x"],
        "KEY=VALUE": ["info", folder, "x"],
        "from 0 to 0.6666": ["folds", folder, "--out", tmp_path / "f.mat", "view_missing=0.9"],
        "fraction known": ["folds", folder, "--out", wrong_name],
        "the data itself": ["folds", other, "--out", other],
        "Did you mean 'epochs'": ["train", folder, "--out", tmp_path, "epocs=1"],
        "Unknown method": ["train", folder, "--out", tmp_path, "--method", "x"],
        "not a writable folder": ["train", folder, "--out", other / "model"],
        "no known label": ["train", folder, "--out", tmp_path, "labels=false"],
        "not a saved model": ["predict", tmp_path, folder, "--out", tmp_path / "s.csv"],
        "trained on the views a (6": ["predict", model, other, "--out", tmp_path / "s.csv"],
        "Cannot write": ["predict", model, folder, "--out", other / "s.csv"],
    }
    for said, arguments in cases.items():
        assert exit_code(*arguments) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert said in line
    assert list(tmp_path.iterdir()) == [other]

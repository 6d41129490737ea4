"""What is sent to the head means there what it meant here."""

import numpy as np
import pytest
import scipy.io

import lmvcat
from lmvcat.data.fold_file import write_fold_file
from lmvcat.data.folds import Condition, draw_layout
from lmvcat.data.npz import save_dataset
from orchestrator.remote.bundle import Bundle
from orchestrator.remote.layout import CATALOGUE, SENT_DATA, SENT_STUDIES, STUDY_FILE
from orchestrator.study.loading import load_study
from orchestrator.study.sources import Source
from tests.support import learnable_data


@pytest.fixture
def laptop(tmp_path):
    folder = tmp_path / "laptop"
    folder.mkdir()
    save_dataset(learnable_data(), folder / "data.npz")
    return folder


def study_in(folder, text, **overrides):
    (folder / "mine.yaml").write_text(f"method: prior\n{text}")
    return load_study(folder / "mine.yaml", overrides)


def send(study, head):
    bundle = Bundle(study)
    bundle.write(head, bundle.data_files)
    return head / SENT_STUDIES / bundle.id


def meaning(study):
    (spec,) = study.datasets
    source = Source(spec, study.file)
    source.read()
    folds = [source.fold(source.conditions[0], index) for index in range(source.folds)]
    entry = source.entry().model_dump(exclude={"source", "fold_file"})
    data = source.maker.data
    names = data.label_names, data.read_as
    return study.name, entry, *names, source.conditions, folds, source.warning()


def test_a_table_with_options_arrives_as_the_same_data(laptop, tmp_path):
    data = learnable_data(view_dims=(2, 2), labels=2)
    table = np.hstack([*data.views, data.labels])
    np.savetxt(laptop / "t.csv", table, delimiter=";", header="a;b;c;d;x;y", comments="")
    options = "views: {left: [a, b], right: [c, d]}, labels: [x, y], delimiter: ';'"
    study = study_in(
        laptop, f"dataset: {{path: t.csv, {options}, conditions: {{view_missing: 0.3}}}}"
    )
    here, sent = meaning(study), send(study, tmp_path / "head")
    laptop.rename(tmp_path / "out of reach")
    assert meaning(load_study(sent / STUDY_FILE, {})) == here


def test_allowed_leaks_and_the_reader_s_warnings_travel(laptop, tmp_path):
    rows = (f"{n * 7 % 11},{n % 2},{n % 2}" for n in range(60))
    (laptop / "told.csv").write_text("\n".join(["Exported today", "size,hint,label", *rows]))
    study = study_in(laptop, "dataset: {path: told.csv, allow_leaks: true}")
    here, sent = meaning(study), send(study, tmp_path / "head")
    assert meaning(load_study(sent / STUDY_FILE, {})) == here
    assert "starts on line 2" in here[-1]
    assert here[-1].count("gives a label away") == 1


def test_data_that_must_not_be_split_is_not_sent(laptop):
    rows = (f"P{n // 3},{n * 7 % 11},{n % 2}" for n in range(60))
    (laptop / "visits.csv").write_text("\n".join(["patient_id,size,label", *rows]))
    with pytest.raises(lmvcat.InputError, match="until `groups` is set"):
        Bundle(study_in(laptop, "dataset: visits.csv"))
    assert Bundle(study_in(laptop, "dataset: {path: visits.csv, groups: false}")).data_files


def test_groups_and_stratify_travel(laptop, tmp_path):
    data = learnable_data()
    np.savez(laptop / "g.npz", X=data.views[0], Y=data.labels, who=np.arange(len(data)) // 4)
    study = study_in(laptop, "dataset: {path: g.npz, groups: who}\nfolds: {stratify: true}")
    here, sent = meaning(study), send(study, tmp_path / "head")
    laptop.rename(tmp_path / "out of reach")
    assert meaning(load_study(sent / STUDY_FILE, {})) == here
    assert (here[1]["n_groups"], here[1]["stratify"]) == (30, True)


def test_a_catalogue_folder_stays_one(laptop, tmp_path, monkeypatch):
    ids = [str(row) for row in range(20)]
    (laptop / "3sources.overlap.clist").write_text(f"a: {','.join(ids)}\nb: {','.join(ids[::2])}")
    for name, view in zip(("bbc", "guardian", "reuters"), learnable_data(20).views, strict=True):
        scipy.io.mmwrite(laptop / f"3sources_{name}.mtx", view.T)
        (laptop / f"3sources_{name}.docs").write_text("\n".join(ids))
    monkeypatch.setenv("LMVCAT_DATA", str(laptop))
    study = study_in(laptop, "dataset: 3sources_full")
    here, sent = meaning(study), send(study, tmp_path / "head")
    laptop.rename(tmp_path / "out of reach")
    monkeypatch.setenv("LMVCAT_DATA", str(sent / CATALOGUE))
    monkeypatch.setattr("lmvcat.data.download.download", lambda *_: pytest.fail("downloaded"))
    assert meaning(load_study(sent / STUDY_FILE, {})) == here


def test_a_fold_file_travels(laptop, tmp_path):
    condition = Condition(0.3, 0.5, 0.7)
    layouts = [draw_layout(learnable_data(), condition, index, 9) for index in range(3)]
    write_fold_file(laptop / "folds.mat", condition, layouts)
    study = study_in(laptop, "dataset: data.npz\nfolds: {file: folds.mat, count: 2}")
    here, sent = meaning(study), send(study, tmp_path / "head")
    laptop.rename(tmp_path / "out of reach")
    assert meaning(load_study(sent / STUDY_FILE, {})) == here


def test_a_catalogue_name_stays_one(laptop, tmp_path, monkeypatch):
    data, views = learnable_data(), np.empty((1, 3), object)
    views[0, :] = data.views
    scipy.io.savemat(laptop / "ESPGame_six_view.mat", {"X": views, "label": data.labels})
    (laptop / "names.txt").write_text("a\nb\nc\nd\ne\n")
    monkeypatch.setenv("LMVCAT_DATA", str(laptop))
    study = study_in(laptop, "dataset: {path: espgame, label_names: names.txt}")
    here, sent = meaning(study), send(study, tmp_path / "head")
    laptop.rename(tmp_path / "out of reach")
    monkeypatch.setenv("LMVCAT_DATA", str(sent / CATALOGUE))
    assert meaning(load_study(sent / STUDY_FILE, {})) == here
    assert here[1]["catalogue"] == "espgame"


def test_data_that_the_head_has_is_left_out(laptop, tmp_path):
    first = Bundle(study_in(laptop, "dataset: data.npz"))
    second = Bundle(study_in(laptop, "dataset: data.npz", seed=1))
    assert first.id != second.id
    assert first.data_files == second.data_files != []
    second.write(tmp_path / "head", [])
    assert not (tmp_path / "head" / SENT_DATA).exists()


def test_renamed_labels_are_sent_again(laptop):
    first = Bundle(study_in(laptop, "dataset: data.npz"))
    second = Bundle(study_in(laptop, "dataset: {path: data.npz, label_names: [a, b, c, d, e]}"))
    assert first.data_files != second.data_files


def test_a_tracking_file_on_this_machine_is_refused(laptop):
    study = study_in(laptop, "dataset: data.npz\ntracking: {uri: 'sqlite:///mine.db'}")
    with pytest.raises(lmvcat.InputError, match=r"tracking\.uri=null"):
        Bundle(study)

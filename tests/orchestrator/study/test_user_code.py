"""The code that runs is the code in the key."""

import shutil
import sys

import pytest

import lmvcat
from orchestrator.study.code.sources import meaning
from tests.orchestrator.in_process import planned_keys, prepare, run, train

FREQUENCIES = """\
import numpy as np
import lmvcat

class M(lmvcat.Method):
    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        self.arrays["p"] = train.labels.mean(0)
        pass  # BODY
        return self

    def predict_scores(self, data):
        return np.tile(self.arrays["p"], (len(data), 1))
"""
FLIP = 'self.arrays["p"] = 1 - self.arrays["p"]'
PATCH = """
from lmvcat.methods.prior import Prior
Prior.predict_scores = lambda self, data: np.full(data.labels.shape, 0.5)
"""


@pytest.fixture
def own(new_lab):
    def make(body="pass", more="", **study):
        lab = new_lab(**{"method": "m:M", "folds": 1} | study)
        (lab.folder / "m.py").write_text(FREQUENCIES.replace("pass", body) + more)
        return lab

    return make


def scores(results):
    return list(results.summary["ap.mean"])


def test_a_second_study_in_one_process_gets_its_own_method(own):
    path = list(sys.path)
    first, second = (run(lab)[0] for lab in (own(baselines=["prior"]), own(FLIP)))
    assert scores(first)[0] == scores(first)[1] != scores(second)[0]
    assert "m" not in sys.modules
    assert sys.path == path


def test_an_edit_after_the_start_does_not_run_and_the_folder_keeps_what_did(own):
    lab = own("import helper; helper.change(self)", baselines=["prior"])
    helper = lab.folder / "helper.py"
    helper.write_text("def change(self): pass")
    coordinator = prepare(lab)
    helper.write_text(f"def change(self): {FLIP}")
    results, _ = train(coordinator)
    assert scores(results)[0] == scores(results)[1]
    kept = lab.store.folder / "code" / results.plan.methods[0].source_digest
    assert (kept / "helper.py").read_text() == "def change(self): pass"


def test_a_method_still_finds_the_files_beside_it(own):
    lab = own("import pathlib; pathlib.Path(__file__).with_name('beside.txt').read_text()")
    (lab.folder / "beside.txt").touch()
    assert run(lab)[0].complete


def test_a_module_imported_by_a_computed_name_is_in_the_key(own):
    lab = own(more="import importlib\nhelper = importlib.import_module('hel' + 'per')\n")
    keys = set()
    for text in ("X = 1", "X = 2"):
        (lab.folder / "helper.py").write_text(text)
        keys.update(planned_keys(lab))
    assert len(keys) == 2


def test_comments_and_blank_lines_cost_no_trial_also_in_a_released_folder(own):
    lab = own()
    assert run(lab)[0].finals[0].keys == ["491a460e30d04e04d6e1"]  # as release 0.1.0 has it
    shutil.rmtree(lab.store.folder / "code")  # which kept no copy
    assert run(lab)[1] == []
    source = lab.folder / "m.py"
    source.write_text("# Mine.\n\n" + FREQUENCIES.replace("# BODY", "\n\n  # Later."))
    assert run(lab)[1] == []
    source.write_text(FREQUENCIES.replace("pass", FLIP))
    assert len(run(lab)[1]) == 1


@pytest.mark.parametrize("other", [b'a = """\n# x\n"""', b'a = """\n\n\n"""', b'a = """\n \n"""'])
def test_the_inside_of_a_string_is_no_comment(other):
    assert meaning({"m.py": b'a = """\n\n"""'}) != meaning({"m.py": other})


def test_a_patch_serves_its_own_method_and_no_other(own):
    body = "assert Prior().predict_scores(train).max() == 0.5"
    results, _ = run(own(body, PATCH, baselines=["prior"]))
    assert results.complete
    assert scores(results)[0] == scores(results)[1]


def test_global_generators_are_seeded_for_each_trial(own):
    draws = "torch.rand(5).numpy() * np.random.rand(5) * random.random()"
    lab = own(f'import random, torch; self.arrays["p"] = {draws}', folds=2)
    lab.edit(baselines=[{"again": {"method": "n:M"}}])
    shutil.copy(lab.folder / "m.py", lab.folder / "n.py")
    results, _ = run(lab)
    first, again = (results.scores(config, "ap") for config in results.finals)
    assert first == again


def test_a_trials_time_leaves_out_its_imports(own, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("orchestrator.engine.ambient.monotonic", lambda: now[0])
    monkeypatch.setattr(lmvcat, "now", now, raising=False)
    lab = own("import slow; lmvcat.now[0] += 2", folds=2)
    (lab.folder / "slow.py").write_text("import lmvcat\nlmvcat.now[0] += 100")
    now[0] = 1.0
    assert list(run(lab)[0].trials["seconds"]) == [2, 2]


@pytest.mark.slow
def test_no_worker_serves_a_users_code_and_then_another_method(own):
    lab = own(more=PATCH, baselines=["prior", "n:M"], folds=2)
    (lab.folder / "n.py").write_text(FREQUENCIES)
    edit = f"open({str(lab.folder / 'n.py')!r}, 'a').write('\\n1 / 0')"
    (lab.folder / "m.py").write_text(FREQUENCIES.replace("pass", edit) + PATCH)
    lab.run()
    results = lab.results()
    assert len(set(scores(results))) == 1
    workers = {(record.method, record.process) for record in results.records.values()}
    assert len(workers) == len({process for _, process in workers})

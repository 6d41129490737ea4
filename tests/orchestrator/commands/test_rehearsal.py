"""lmvcat-sweep try."""

import re

import pytest

from orchestrator.cli import main
from tests.support import ROOT

SOURCE = (ROOT / "examples" / "mean_net.py").read_text()


@pytest.fixture
def attempt(new_lab, capsys, monkeypatch):
    monkeypatch.setattr("orchestrator.commands.rehearsal.keep_freed_memory", lambda: None)

    def with_source(source, expect, **study):
        lab = new_lab(method="mean_net:MeanNet", **study)
        (lab.folder / "mean_net.py").write_text(source)
        with pytest.raises(SystemExit) as ended:
            main(["try", str(lab.file), "--out", str(lab.out)])
        assert ended.value.code == expect
        assert not lab.out.exists()
        return "".join(capsys.readouterr())

    return with_source


def test_it_tries_every_variant_for_a_moment_and_estimates_the_whole(attempt):
    study = {"ablations": ["no_masks"], "baselines": ["prior"], "search": {"trials": 3}}
    said = attempt(SOURCE, 0, params={"epochs": 10**8}, **study)
    assert (
        len(re.findall(r"MeanNet (?:full|no_masks): works. A trial takes about [\d.]+ h", said))
        == 2
    )
    assert "prior full: works" in said
    assert re.search(r"9 trials will take about [\d.]+ h and [\d.]+ GB", said)
    assert "Warning" not in said


def test_a_users_exception_shows_its_line(attempt):
    said = attempt(SOURCE.replace("[:, :, None]", "[:, :, :, None]"), 1)
    assert "failed. IndexError" in said
    assert "[mean_net.py, line 20: present = view_mask[:, :, :, None]" in said


def test_a_mistake_that_still_trains_is_shown_once(attempt):
    said = attempt(SOURCE.replace("codes * present", "codes"), 0, ablations=["no_label_mask"])
    assert said.count("scores change with an absent view's content") == 1


def test_the_estimate_divides_the_work_among_the_gpus_that_it_finds(attempt, monkeypatch):
    def estimate(gpus):
        monkeypatch.setattr("orchestrator.engine.machine.count_gpus", lambda: gpus)
        said = attempt(SOURCE, 0, params={"epochs": 10**8}, folds=64, resources={})
        found = re.search(r"about ([\d.]+) h .*'s (\d) GPU\(s\), (\d+) at .* is ([\d.]+) h", said)
        hours, found_gpus, at_once, work = map(float, found.groups())
        return round(work / hours), found_gpus, at_once

    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setattr("orchestrator.engine.machine.peak_gpu_memory_mb", lambda: 2000.0)
    monkeypatch.setattr("orchestrator.engine.machine.free_gpu_memory_mb", lambda: 8000.0)
    assert [estimate(1), estimate(4)] == [(1, 1, 2), (4, 4, 8)]

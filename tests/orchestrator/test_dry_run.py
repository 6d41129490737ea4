"""--dry-run writes, downloads and starts nothing."""

import pytest

from orchestrator import driver
from orchestrator.study.loading import load_study
from tests.orchestrator.in_process import run


@pytest.mark.parametrize("overrides", [{}, {"name": "new", "folds": {"file": "folds.mat"}}])
def test_it_never_downloads(new_lab, monkeypatch, capsys, overrides):
    lab = new_lab(method="prior")
    run(lab)
    monkeypatch.delenv("LMVCAT_DATA", raising=False)
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: lab.folder / "cache")
    monkeypatch.setattr("lmvcat.data.download.download", lambda *_: pytest.fail("downloaded"))
    driver.dry_run(load_study(lab.file, {"dataset": "corel5k"} | overrides), lab.out)
    assert "corel5k is not on this machine yet" in capsys.readouterr().err

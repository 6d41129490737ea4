"""What a script inherits from the study that starts it."""

import shlex
import sys

import pytest

from tests.orchestrator.in_process import run

SCRIPT = """\
import os, pathlib, signal, sys
print(dict(os.environ), "blocked", signal.pthread_sigmask(signal.SIG_BLOCK, []))
rows = [[(row * 7 + label) % 10 / 10 for label in range(5)] for row in range(200)]
pathlib.Path(sys.argv[1], "scores.csv").write_text("\\n".join(str(row)[1:-1] for row in rows))
"""
SECRET = "5ec2e7" * 10


@pytest.mark.parametrize("engine", ["in process", pytest.param("ray", marks=pytest.mark.slow)])
def test_a_script_gets_no_token_and_nothing_else_of_rays(new_lab, monkeypatch, engine):
    line = f"{shlex.quote(sys.executable)} -S main.py {{out}}"
    lab = new_lab(method=None, folds=1, command=line, folder="src")
    (lab.folder / "src").mkdir()
    (lab.folder / "src" / "main.py").write_text(SCRIPT)
    for name in ("RAY_AUTH_TOKEN", "MLFLOW_TRACKING_PASSWORD"):
        monkeypatch.setenv(name, SECRET)
    if engine == "ray":
        lab.run()
    else:
        run(lab)
    printed = next(lab.store.folder.glob("trials/*/log.txt")).read_text()
    assert SECRET not in printed
    assert "PYTHONBREAKPOINT" not in printed
    assert "blocked set()" in printed

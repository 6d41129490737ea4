"""An interrupted trial goes on from its last checkpoint, to the same scores."""

import shutil
import signal
from pathlib import Path

import pytest

from orchestrator.engine.in_process import run_trials
from orchestrator.engine.interrupts import Interrupted, Interrupts
from orchestrator.study.schema import Resources
from tests.lmvcat.methods.lmvcat.networks import TINY
from tests.orchestrator.in_process import prepare, run

EPOCHS = 7


@pytest.fixture
def mortal(new_lab, monkeypatch):
    def make():
        params = TINY | {"epochs": EPOCHS, "batch_size": 200, "device": "cpu"}
        resources = {"checkpoint_seconds": 0, "max_concurrent": 1}
        lab = new_lab(method="mortal_net:Mortal", folds=1, params=params, resources=resources)
        shutil.copy(Path(__file__).with_name("mortal_net.py"), lab.folder)
        monkeypatch.setenv("TOY_DIR", str(lab.folder))
        return lab

    return make


def outcome(lab):
    ((trial, record),) = lab.results().recorded
    scores = (lab.store.trial_folder(trial.key) / "predictions.npz").read_bytes()
    assert not (lab.store.folder / "checkpoints").exists()
    return record.test, record.epochs, lab.store.read_curves(trial.key), scores


def epochs_trained(lab):
    return list(map(int, (lab.folder / "epochs").read_text().split()))


@pytest.mark.parametrize("torn", [False, True])
def test_after_ctrl_c_in_this_process(mortal, torn):
    run(straight := mortal())
    lab = mortal()
    (lab.folder / "SIGINT-in-3").touch()
    with Interrupts() as interrupts, pytest.raises(Interrupted):
        run_trials(prepare(lab), Resources(), interrupts)
    (checkpoint,) = lab.store.folder.glob("checkpoints/*")
    if torn:
        checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    run(lab)
    assert epochs_trained(lab) == [1, 2, 3, *range(1 if torn else 3, EPOCHS + 1)]
    assert outcome(lab) == outcome(straight)


@pytest.mark.slow
def test_after_lost_workers_and_a_killed_driver(mortal):
    run(straight := mortal())
    lab = mortal()
    # More deaths than a trial is allowed with no progress between them.
    for switch in ("SIGKILL-in-2", "SIGKILL-in-3", "SIGKILL-in-4", "wait-in-6"):
        (lab.folder / switch).touch()
    driver = lab.start("study.yaml")
    lab.wait_until((lab.folder / "waiting").exists, driver)
    driver.send_signal(signal.SIGKILL)
    lab.close()
    (lab.folder / "wait-in-6").unlink()
    lab.run()
    assert epochs_trained(lab) == [1, 2, 2, 3, 3, 4, 4, 5, 6, 6, 7]
    assert outcome(lab) == outcome(straight)
    lab.assert_mlflow_mirrors_the_store()

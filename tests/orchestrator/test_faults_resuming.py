"""Real drivers that are killed, rerun and extended. docs/reliability.md numbers the faults."""

import random
import shutil
import subprocess
import sys
import time

import optuna
import pytest

pytestmark = pytest.mark.slow


def points(lab):
    results = lab.results()
    return [
        result.candidate.point["x"]
        for result in results.candidate_results(results.plan.searches[0])
    ]


def test_fault_01_and_05_ten_kills_lose_and_repeat_nothing(straight, new_lab):
    lab, rng = new_lab(**straight.study), random.Random(0)
    total = len(straight.record_files())
    # Twice in start-up, seven times among the trials, and once between them and the report.
    stages = ["start", "train", "train", "start", *["train"] * 5, "end"]
    for stage in stages:
        recorded, started = lab.record_files(), len(lab.starts())
        driver = lab.start("study.yaml")
        if stage == "train":
            wanted = started + rng.randint(1, 2 if total - len(recorded) > 9 else 1)
            lab.wait_until(lambda wanted=wanted: len(lab.starts()) >= wanted, driver)
        elif stage == "end":
            lab.wait_until(lambda: len(lab.record_files()) == total, driver)
        time.sleep(rng.uniform(0, 4 if stage == "start" else 0.8))
        assert driver.poll() is None, driver.log.read_text()
        driver.kill()
        driver.wait()
        assert recorded.items() <= lab.record_files().items()
        # Only the trial in flight may have trained for nothing.
        assert len(lab.starts()) - started <= len(lab.record_files()) - len(recorded) + 1

    recorded, started = lab.record_files(), len(lab.starts())
    lab.run()
    assert (lab.record_files(), len(lab.starts())) == (recorded, started)
    assert lab.summary_text() == straight.summary_text()
    columns = ["key", "candidate", "status", "epochs", "val.ap"]
    assert lab.table("results")[columns].equals(straight.table("results")[columns])
    assert len(points(lab)) == 12
    lab.assert_mlflow_mirrors_the_store()
    assert lab.lingering() == []


def test_fault_02_and_03_an_extended_study_runs_only_what_is_new(straight, new_lab):
    more = ["search.trials=16", "folds=3", "ablations.smooth.params.y=50"]
    extended, in_one_go = new_lab(copy_of=straight), new_lab(**straight.study)
    drivers = [(lab, lab.start("study.yaml", *more)) for lab in (extended, in_one_go)]
    for lab, driver in drivers:
        lab.finish(driver, 0)

    assert len(set(points(extended))) == 16
    assert points(extended) == points(in_one_go)
    assert points(extended)[:12] == points(straight)
    assert extended.summary_text() == in_one_go.summary_text()
    assert straight.record_files().items() <= extended.record_files().items()
    new = [r for k, r in extended.results().records.items() if k not in straight.record_files()]
    assert len(extended.starts()) == sum(record.method != "prior" for record in new)
    assert sum(record.stage == "search" for record in new) == 4
    extended.assert_mlflow_mirrors_the_store()


def test_fault_03_an_unchanged_rerun_trains_nothing_and_loads_no_ray(straight, new_lab):
    lab = new_lab(copy_of=straight)
    program = (
        "import sys, orchestrator\n"
        "results = orchestrator.run('study.yaml')\n"
        "assert results.complete and len(results.summary) == 3\n"
        "assert not {'ray', 'torch', 'optuna'} & set(sys.modules)\n"
    )
    subprocess.run(
        [sys.executable, "-c", program], cwd=lab.folder, env=lab.environment(), check=True
    )
    assert lab.starts() == []
    assert lab.record_files() == straight.record_files()


def test_fault_09_pruned_trials_are_pruned_everywhere_and_cannot_win(straight):
    table = straight.table("results").query("stage == 'search'")
    pruned = table.query("status == 'pruned'")
    assert 0 < len(pruned) < len(table)
    assert (pruned["epochs"] < 6).all()
    complete = table.query("status == 'complete'")
    assert straight.results().finals[0].winner == complete["candidate"][complete["val.ap"].idxmax()]
    assert set(straight.table("results").query("stage == 'final'")["status"]) == {"complete"}

    study = optuna.load_study(
        study_name=None, storage=f"sqlite:///{straight.store.folder}/optuna.db"
    )
    assert [trial.state.name.lower() for trial in study.trials] == list(table["status"])
    assert study.best_trial.number == straight.results().finals[0].winner
    _, runs = straight.mlflow()
    in_mlflow = {r.data.tags["trial_key"] for r in runs if r.data.tags.get("status") == "pruned"}
    assert in_mlflow == set(pruned["key"])


def test_fault_13_a_cut_file_costs_at_most_its_own_trial(straight, new_lab):
    lab = new_lab(copy_of=straight)
    shutil.copy(straight.out / "mlflow.db", lab.out / "other.db")
    results = lab.results()
    full, deep, _ = results.finals
    search_trial = results.candidate_results(results.plan.searches[0])[1].candidate.keys[0]
    cut = {
        full.keys[0]: "model/weights.safetensors",
        full.keys[1]: "predictions.npz",
        deep.keys[0]: "record.json",
        search_trial: "curves.json",
    }
    paths = [lab.store.trial_folder(key) / name for key, name in cut.items()]
    paths += [path for path in lab.store.folder.rglob("*") if "trials" not in path.parts]
    paths.append((lab.out / "other.db").rename(lab.out / "mlflow.db"))
    for path in filter(lambda path: path.is_file(), paths):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "Run the study again" in lab.command("status", "study.yaml", expect=2)

    output = lab.run()
    assert all(f"{key} was damaged" in output for key in cut)
    assert len(lab.starts()) == len(cut)
    intact = {key: text for key, text in straight.record_files().items() if key not in cut}
    assert intact.items() <= lab.record_files().items()
    assert lab.summary_text() == straight.summary_text()
    assert (lab.store.folder / "study.yaml").read_text().endswith("keep_models: first\n")
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{lab.store.folder}/optuna.db")
    assert len(study.trials) == 12
    lab.assert_mlflow_mirrors_the_store()


def test_fault_13_a_full_disk_stops_the_study_with_a_message(new_lab):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs root, to mount a small disk")
    lab = new_lab(folds=12, keep_models="all")
    lab.store.folder.mkdir(parents=True)
    script = (
        'mount -t tmpfs -o size=160k none runs/study && "$@"; '
        "code=$?; cp -a runs/study rescued; exit $code"
    )
    driver = lab.start("study.yaml", prefix=["unshare", "--mount", "sh", "-c", script, "sh"])
    assert "No space left on device" in lab.finish(driver, 1)

    shutil.copytree(lab.folder / "rescued", lab.store.folder, dirs_exist_ok=True)
    recorded = lab.record_files()
    assert 0 < len(recorded) < 12
    assert "damaged" not in lab.run()
    assert recorded.items() <= lab.record_files().items()
    assert len(lab.starts()) == 12 + 1
    lab.assert_mlflow_mirrors_the_store()

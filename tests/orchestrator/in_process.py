"""The in-process engine with no MLflow and no report, for tests that need neither."""

from contextlib import nullcontext, suppress
from unittest import mock

import pytest

from orchestrator import preparing
from orchestrator.cli import main
from orchestrator.engine.coordinator import Coordinator
from orchestrator.engine.in_process import run_trials
from orchestrator.engine.interrupts import Interrupts
from orchestrator.study.loading import load_study
from orchestrator.study.schema import Resources


class Deaf:
    def __getattr__(self, name):
        return lambda *arguments: None


class Heard(Deaf):
    """In place of the terminal."""

    def __init__(self):
        self.notes, self.warnings = [], []
        self.say, self.warn = self.notes.append, self.warnings.append

    def phase(self, name):
        return nullcontext()


def prepare(lab, overrides=None, search_only=False, note=None, out=None, only=()):
    """The coordinator of a run that is about to train. Its listener has all that was said."""
    study, heard = load_study(lab.file, overrides or {}), Heard()
    start = preparing.prepare(
        study, out or lab.out, heard, write=True, search_only=search_only, only=only, note=note
    )
    return Coordinator(start.planner, start.keys, start.store, start.numbering, heard)


def run(lab, overrides=None, search_only=False, out=None):
    """Returns the results, and the jobs that trained."""
    return train(prepare(lab, overrides, search_only, out=out))


class Enough(KeyboardInterrupt):
    pass


def train(coordinator, most=None):
    """With `most`, it is interrupted when that many trials have trained."""
    jobs, take = [], coordinator.take

    def take_and_note(methods):
        if len(jobs) == most:
            raise Enough
        job = take(methods)
        jobs.extend([job] if job else [])
        return job

    with mock.patch.object(coordinator, "take", take_and_note), suppress(Enough):
        run_trials(coordinator, Resources(), Interrupts())
    assert most or coordinator.planner.finished
    return coordinator.results(), jobs


def planned_keys(lab, overrides=None):
    return [trial.key for trial in prepare(lab, overrides).results().planned]


def command(capsys, *arguments, expect=0):
    """All that `lmvcat-sweep` prints, for a command that starts no engine."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    said = "".join(capsys.readouterr())
    assert ended.value.code == expect, said
    return said


def foreseen(lab, capsys, *overrides):
    """What a dry run prints."""
    return command(capsys, lab.file, *overrides, "--out", lab.out, "--dry-run")

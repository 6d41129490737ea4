"""A signal is raised once, and is never lost."""

import signal
import time

import pytest

from orchestrator.engine.interrupts import Interrupted, Interrupts


class Unlucky:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)


def work(seconds):
    for _ in range(round(seconds * 100)):
        time.sleep(0.01)


def test_a_signal_that_lands_in_a_finaliser_is_raised_again_but_not_in_the_clean_up():
    code = None
    with Interrupts():
        try:
            Unlucky()
            work(10)
        except Interrupted as interrupted:
            code = interrupted.exit_code
            signal.raise_signal(signal.SIGINT)
            work(0.2)
    assert code == 128 + signal.SIGTERM


def test_it_still_waits_where_stopping_is_unsafe():
    done = []

    def write(interrupts):
        Unlucky()
        with interrupts.deferred():
            done.append(work(0.3))

    with Interrupts() as interrupts, pytest.raises(Interrupted):
        write(interrupts)
    assert done

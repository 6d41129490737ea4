import threading

from orchestrator.terminal import display
from orchestrator.terminal.display import Display


def test_a_long_phase_says_that_it_goes_on_and_how_far_it_is(monkeypatch, capsys):
    monkeypatch.setattr(display, "_QUIET_SECONDS", 0.01)
    asked = threading.Event()

    with Display().phase("writing [b]", lambda: asked.set() or "7 runs written"):
        assert asked.wait(30)

    first = capsys.readouterr().out.splitlines()[0]
    assert first.startswith("  writing [b] (")
    assert first.endswith(" s, 7 runs written)")


def test_a_short_phase_says_nothing(monkeypatch, capsys):
    monkeypatch.setattr(display, "_QUIET_SECONDS", 600)

    with Display().phase("planning"):
        pass

    assert capsys.readouterr().out == ""

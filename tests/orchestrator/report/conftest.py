import gc

import pytest
from matplotlib.figure import Figure

from orchestrator.report.figures import canvas


@pytest.fixture(autouse=True, scope="module")
def no_idle_costs():
    """Skip flushing to disk, which no test here checks, and scanning the libraries for garbage."""
    gc.freeze()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.fsync", lambda descriptor: None)
        yield
    gc.unfreeze()


@pytest.fixture
def unrendered(monkeypatch):
    """Give each picture its matplotlib figure in place of its PDF."""
    monkeypatch.setattr(canvas, "_files", lambda figure: (figure, b""))


@pytest.fixture
def unsaved(monkeypatch):
    """Draw the figures, and leave their PDF and PNG empty."""
    monkeypatch.setattr(canvas, "_files", lambda figure: (b"", b""))


@pytest.fixture
def undrawn(monkeypatch, unsaved):
    """Give the figures their names and captions alone."""
    monkeypatch.setattr(canvas, "_figure", lambda *_: (Figure(), []))

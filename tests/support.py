"""What tests of both packages share."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

import lmvcat

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
REFERENCE = Path(os.environ.get("LMVCAT_REFERENCE", ROOT.parent / "shared"))


def reference_file(name):
    """A file that may not be redistributed. The test skips where it is absent."""
    path = REFERENCE / name
    if not path.exists():
        end = pytest.fail if os.environ.get("LMVCAT_REQUIRE_REFERENCE") else pytest.skip
        end(f"needs {name}, which is not redistributable; set LMVCAT_REFERENCE")
    return path


def learnable_data(rows=120, view_dims=(6, 4, 5), labels=5, seed=0):
    """Noisy linear views of a hidden cause that also decides the labels."""
    rng = np.random.default_rng(seed)
    cause = rng.normal(size=(rows, 4))
    views = [
        cause @ rng.normal(size=(4, dim)) + 0.3 * rng.normal(size=(rows, dim)) for dim in view_dims
    ]
    return lmvcat.Dataset(views, cause @ rng.normal(size=(4, labels)) > 0.7)

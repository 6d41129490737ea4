"""Goes into each logged model as a module of its own, so it imports nothing of ours at once."""

import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

ARCHIVE = "lmvcat_code.zip"
PREDICTOR = "lmvcat_predictor"  # orchestrator.tracking.pyfunc, under its name in the archive


def _load_pyfunc(path: str, model_config: Mapping[str, Any] | None = None) -> Any:
    # Last on the path, so that the copy never hides an installed lmvcat, or the user's own files.
    if (archive := str(Path(path).parents[1] / "code" / ARCHIVE)) not in sys.path:
        sys.path.append(archive)
    return import_module(PREDICTOR)._load_pyfunc(path, model_config)

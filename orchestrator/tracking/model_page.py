"""A logged model's name, and the description whose code loads it from any folder."""

import re
import textwrap
from pathlib import Path

from lmvcat.methods.registry import REGISTERED
from orchestrator.records.formats import Record
from orchestrator.records.store import MODEL_FOLDER
from orchestrator.study.passwords import redact
from orchestrator.tracking.packaging import signature_of
from orchestrator.tracking.uris import absolute_uri

# MLflow refuses these in a model's name, but takes their look-alikes.
_NAME_CHARACTERS = str.maketrans("/:.%\"'", "\u2215\u2236\u2024\uff05\u201d\u2019")
_SUPERSEDED = "**Superseded.** The study no longer includes this model.\n\n"
_MOST_LABEL_TEXT = 3000  # characters; a tag's length is limited
_OPENING = "Install this model's requirements.txt, which brings all that it needs"
_ENDING = "The scores are rows x labels. Leave out an absent view, or give it a row of NaN."


def model_name(run_name: str, version: str | None) -> str:
    """Put the version and the ratios first, since the Models tab shows only a name's start."""
    ratios = re.search(r" ((?:[\d.]+ / )+[\d.]+)(?=[^·]*$)", run_name)
    rest = run_name.replace(ratios[0], "") if ratios else run_name
    name = " ".join(filter(None, [version, ratios and ratios[1].replace(" ", ""), rest]))
    return name.translate(_NAME_CHARACTERS)


def is_ours(description: str) -> bool:
    """If not, the user wrote it."""
    ours = description.startswith((_SUPERSEDED, _OPENING)) and description.endswith(_ENDING)
    return ours or not description


def description(saved: Path, record: Record, uri: str, run_id: str, is_superseded: bool) -> str:
    """Describe a model in Markdown. Indented blocks keep the user's names as text."""
    trust = "" if record.method in REGISTERED else f", model_config={ {'method': record.method}!r}"
    lines = [
        "import mlflow, numpy as np",
        f"mlflow.set_tracking_uri({redact(absolute_uri(uri))!r})",
        f"uri = 'runs:/{run_id}/{MODEL_FOLDER}'",
        f"model = mlflow.pyfunc.load_model(uri{trust})",
    ]
    if signature := signature_of(saved):
        views = zip(signature.view_names, signature.view_dims, strict=True)
        lines += ["scores = model.predict({"]
        lines += [f"    {name!r}: np.ones((1, {dim}))," for name, dim in views] + ["})"]
        labels = textwrap.shorten(", ".join(map(repr, signature.label_names)), _MOST_LABEL_TEXT)
        lines += [f"# {line}" for line in textwrap.wrap(f"Its columns, in order: {labels}", 90)]
    else:
        lines += ["# scores = model.predict(views), with a matrix for each view"]
    download = f"folder = mlflow.artifacts.download_artifacts(uri, dst_path={run_id!r})"
    return (
        f"{_SUPERSEDED if is_superseded else ''}{_OPENING}"
        f"{' but for what your own code imports' if trust else ''}. "
        f"{'Add your password to the tracking URI. ' if redact(uri) != uri else ''}Then:\n\n"
        + "".join(f"    {line}\n" for line in lines)
        + "\nThese pages download only single files. For the whole model, in a folder that "
        f"`load_model` opens on any machine:\n\n    {download}\n\n{_ENDING}"
    )

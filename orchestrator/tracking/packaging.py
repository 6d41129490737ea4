"""A saved model as MLflow logs it: its name, its description, and the files that load it."""

import io
import re
import shutil
import tempfile
import textwrap
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

import lmvcat
from lmvcat.contract.saved import Signature, read_description
from lmvcat.errors import InputError
from lmvcat.methods.registry import REGISTERED
from orchestrator.records.formats import Record
from orchestrator.records.store import MODEL_FOLDER
from orchestrator.study.passwords import redact
from orchestrator.tracking import bundled_loader
from orchestrator.tracking.pyfunc import SCORES
from orchestrator.tracking.uris import absolute_uri

MODEL_DATA = f"data/{MODEL_FOLDER}"  # where the saved model's folder goes
# All that the package lmvcat imports, but for its command line.
REQUIREMENTS = (
    *("h5py", "joblib", "mlflow", "numpy", "openpyxl", "pandas", "platformdirs"),
    *("psutil", "pyarrow", "pydantic", "ruamel.yaml", "safetensors", "scikit-learn", "scipy"),
    *("threadpoolctl", "torch", "filelock", "rich", "skops", "webencodings"),
)
_LOADER = "lmvcat_model"
# MLflow refuses these in a model's name, but takes their look-alikes.
_NAME_CHARACTERS = str.maketrans("/:.%\"'", "\u2215\u2236\u2024\uff05\u201d\u2019")
_SUPERSEDED = "**Superseded.** The study no longer includes this model.\n\n"
_MOST_LABEL_TEXT = 3000  # characters; a tag's length is limited
_OPENING = "Install this model's requirements.txt, which brings all that it needs"
_ENDING = "The scores are rows x labels. Leave out an absent view, or give it a row of NaN."


def write_wrapper(saved: Path, record: Record, user_code: Path | None, target: Path) -> None:
    """Write all but the saved model itself, which may be large and is uploaded where it lies."""
    import mlflow.pyfunc
    from mlflow.models import Model, ModelSignature
    from mlflow.types import Schema, TensorSpec

    described: dict[str, Any] = {}
    if signature := signature_of(saved):
        # With inputs in the signature, MLflow would refuse all forms of input but one.
        scores = TensorSpec(np.dtype(SCORES), (-1, len(signature.label_names)))
        views = zip(signature.view_names, signature.view_dims, strict=True)
        described["signature"] = ModelSignature(outputs=Schema([scores]))
        described["input_example"] = {name: np.ones((1, dim), np.float32) for name, dim in views}
    with tempfile.TemporaryDirectory() as scratch:
        empty, loader, archive = (
            Path(scratch, name) for name in (MODEL_FOLDER, f"{_LOADER}.py", bundled_loader.ARCHIVE)
        )
        empty.mkdir()
        shutil.copyfile(bundled_loader.__file__, loader)
        archive.write_bytes(_library())
        with ZipFile(archive, "a", ZIP_DEFLATED, strict_timestamps=False) as code:
            for path in sorted(user_code.rglob("*.py")) if user_code else ():
                code.write(path, path.relative_to(user_code or ""))
        mlflow.pyfunc.save_model(
            str(target),
            loader_module=_LOADER,
            data_path=str(empty),
            code_paths=[str(loader), str(archive)],
            pip_requirements=_requirements(record),
            model_config={"method": ""},  # a caller can only set the keys that are saved
            **described,
        )
    model = Model.load(str(target))
    model.model_size_bytes = sum(p.stat().st_size for p in (*saved.rglob("*"), *target.rglob("*")))
    model.save(str(target / "MLmodel"))


def signature_of(saved: Path) -> Signature | None:
    try:
        return read_description(saved).signature
    except InputError:  # a method with a `save` of its own
        return None


def _requirements(record: Record) -> list[str]:
    """Pin each library, without a build's tag such as +cpu, which only its own index knows."""
    found = {name: record.versions.get(name) or version(name) for name in REQUIREMENTS}
    found |= {n: number for n, number in record.versions.items() if n not in ("python", "lmvcat")}
    return [f"{name}=={number.partition('+')[0]}" for name, number in found.items()]


@cache
def _library() -> bytes:
    """Zip our library into one file, since each file is a request of its own to a server."""
    package, buffer = Path(lmvcat.__file__).parent, io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(package.rglob("*.py")):
            archive.write(path, path.relative_to(package.parent))
        archive.write(Path(__file__).with_name("pyfunc.py"), f"{bundled_loader.PREDICTOR}.py")
    return buffer.getvalue()


def model_name(run_name: str, version: str | None) -> str:
    """Put the version and the ratios first, since the Models tab shows only a name's start."""
    ratios = re.search(r" ((?:[\d.]+ / )+[\d.]+)(?=[^·]*$)", run_name)
    rest = run_name.replace(ratios[0], "") if ratios else run_name
    name = " ".join(filter(None, [version, ratios and ratios[1].replace(" ", ""), rest]))
    return name.translate(_NAME_CHARACTERS)


def is_our_description(description: str) -> bool:
    """Tell whether we wrote a model's description, and not the user."""
    ours = description.startswith((_SUPERSEDED, _OPENING)) and description.endswith(_ENDING)
    return ours or not description


def model_description(
    saved: Path, record: Record, uri: str, run_id: str, is_superseded: bool
) -> str:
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

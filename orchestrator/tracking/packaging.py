"""What MLflow needs around a saved model, for it to load where lmvcat is not installed."""

import io
import shutil
import tempfile
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

import lmvcat
from lmvcat.contract.saved import Signature, read_description
from lmvcat.errors import InputError
from orchestrator.records.formats import Record
from orchestrator.records.store import MODEL_FOLDER
from orchestrator.tracking import bundled_loader
from orchestrator.tracking.pyfunc import SCORES

MODEL_DATA = f"data/{MODEL_FOLDER}"  # where the saved model's folder goes
# All that the package lmvcat imports, but for its command line.
REQUIREMENTS = (
    *("h5py", "joblib", "mlflow", "numpy", "openpyxl", "pandas", "platformdirs"),
    *("psutil", "pyarrow", "pydantic", "ruamel.yaml", "safetensors", "scikit-learn", "scipy"),
    *("threadpoolctl", "torch", "filelock", "rich", "skops", "webencodings"),
)
_LOADER = "lmvcat_model"


def write_wrapper(saved: Path, record: Record, user_code: Path | None, target: Path) -> None:
    """All but the saved model itself, which may be large and is uploaded from where it lies."""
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
    """Without a build's tag, such as +cpu, which only its own index knows."""
    found = {name: record.versions.get(name) or version(name) for name in REQUIREMENTS}
    found |= {n: number for n, number in record.versions.items() if n not in ("python", "lmvcat")}
    return [f"{name}=={number.partition('+')[0]}" for name, number in found.items()]


@cache
def _library() -> bytes:
    """One file, since each is a request of its own to a server."""
    package, buffer = Path(lmvcat.__file__).parent, io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(package.rglob("*.py")):
            archive.write(path, path.relative_to(package.parent))
        archive.write(Path(__file__).with_name("pyfunc.py"), f"{bundled_loader.PREDICTOR}.py")
    return buffer.getvalue()

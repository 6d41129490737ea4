"""Incomplete multi-view multi-label learning: data, folds, methods and metrics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lmvcat.contract.method import Method
    from lmvcat.contract.wording import Wording
    from lmvcat.data.dataset import Dataset
    from lmvcat.data.folds import Fold, make_fold
    from lmvcat.data.source import load_dataset
    from lmvcat.errors import DivergedError, InputError, LmvcatError
    from lmvcat.methods.checks import check_method
    from lmvcat.methods.lmvcat.method import LMVCAT
    from lmvcat.methods.registry import create, load_model
    from lmvcat.metrics import evaluate
    from lmvcat.training.method import TorchMethod

__version__ = "0.3.0"

__all__ = [
    "LMVCAT",
    "Dataset",
    "DivergedError",
    "Fold",
    "InputError",
    "LmvcatError",
    "Method",
    "TorchMethod",
    "Wording",
    "check_method",
    "create",
    "evaluate",
    "load_dataset",
    "load_model",
    "make_fold",
]

# Imported on first use, so that the commands start at once.
_HOMES = {
    "Dataset": "data.dataset",
    "DivergedError": "errors",
    "Fold": "data.folds",
    "InputError": "errors",
    "LmvcatError": "errors",
    "Method": "contract.method",
    "LMVCAT": "methods.lmvcat.method",
    "TorchMethod": "training.method",
    "Wording": "contract.wording",
    "check_method": "methods.checks",
    "create": "methods.registry",
    "evaluate": "metrics",
    "load_dataset": "data.source",
    "load_model": "methods.registry",
    "make_fold": "data.folds",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lmvcat' has no attribute {name!r}")
    return getattr(import_module(f"lmvcat.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

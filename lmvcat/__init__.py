"""Incomplete multi-view multi-label learning: data, folds, methods and metrics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lmvcat.contract.method import Method as Method
    from lmvcat.contract.wording import Wording as Wording
    from lmvcat.data.dataset import Dataset as Dataset
    from lmvcat.data.folds import Fold as Fold
    from lmvcat.data.folds import make_fold as make_fold
    from lmvcat.data.source import load_dataset as load_dataset
    from lmvcat.errors import DivergedError as DivergedError
    from lmvcat.errors import InputError as InputError
    from lmvcat.errors import LmvcatError as LmvcatError
    from lmvcat.methods.checks import check_method as check_method
    from lmvcat.methods.lmvcat.method import LMVCAT as LMVCAT
    from lmvcat.methods.registry import create as create
    from lmvcat.methods.registry import load_model as load_model
    from lmvcat.metrics import evaluate as evaluate
    from lmvcat.training.method import TorchMethod as TorchMethod

__version__ = "0.3.0"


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
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lmvcat' has no attribute {name!r}")
    return getattr(import_module(f"lmvcat.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""Classes, functions and data sets that a study is given as Python objects, as from a notebook."""

from contextlib import suppress
from typing import Any

from lmvcat.contract.method import Method, name_of
from lmvcat.data.dataset import Dataset
from lmvcat.errors import InputError
from lmvcat.methods.estimator.method import Estimator
from lmvcat.methods.registry import REGISTERED, as_method
from orchestrator.study.code.fingerprint import Fingerprint
from orchestrator.study.code.loading import UserMasks, load_user_method
from orchestrator.study.code.modules import UserCode
from orchestrator.study.code.notebook import LiveCode
from orchestrator.study.code.protocol import Code


class LiveObjects:
    """Takes the objects out of a study's content, and leaves a name in each one's place."""

    def __init__(self, content: dict[str, Any]) -> None:
        self.methods: dict[str, tuple[type[Method], Code]] = {}
        self.datasets: dict[str, Dataset] = {}
        self.masks: dict[str, UserMasks] = {}
        self._names: dict[type, str] = {}
        for key in ("dataset", "method", "baselines", "folds"):
            if key in content:
                content[key] = self._replaced(content[key])
        self.metrics: dict[str, Code] = {}
        metrics = content.get("metrics")
        for name, value in metrics.items() if isinstance(metrics, dict) else ():
            if callable(value):
                content["metrics"][name] = reference = f"notebook:{name}"
                self.metrics[reference] = LiveCode(value)

    def _replaced(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._replaced, value))
        if isinstance(value, dict):
            return {k: v if k == "params" else self._replaced(v) for k, v in value.items()}
        if isinstance(value, Dataset):
            name = f"<data_{len(self.datasets) + 1}>" if self.datasets else "<data>"
            self.datasets[name] = value
            return name
        if isinstance(value, type):
            if value not in self._names:
                self._names[value] = self._name(value)
            return self._names[value]
        if callable(value):
            name = getattr(value, "__name__", type(value).__name__)
            while self.masks.setdefault(name, UserMasks(name, value, Code())).function is not value:
                name += "'"
            return name
        return value

    def _name(self, cls: type) -> str:
        method, name = as_method(cls), name_of(cls)
        if name in REGISTERED:
            return name
        if issubclass(method, Estimator) and method.is_installed:
            return name_of(method)
        if in_file := _as_in_its_file(cls):
            self.methods[name] = in_file
            return name
        if (name := cls.__name__) in self.methods:
            raise InputError(f"Two classes of this study are named {name}. Rename one.")
        # A record's method is a registered name only if it is that method.
        name = f"notebook:{name}" if name.lower() in REGISTERED else name
        self.methods[name] = method, LiveCode(cls)
        return name


def _as_in_its_file(cls: type) -> tuple[type[Method], UserCode] | None:
    """Load a class from its file if that still holds the same class, so that both share trials."""
    if cls.__module__ == "__main__" or cls.__name__ != cls.__qualname__:
        return None
    try:
        method, code = load_user_method(name_of(cls))
    except InputError:
        return None
    with suppress(InputError):  # where nothing can be compared, the file is what counts
        loaded = Fingerprint(cls).digest
        with code.running():
            fresh = getattr(__import__(cls.__module__, fromlist=["_"]), cls.__name__)
            if Fingerprint(fresh).digest != loaded:
                return None
    return method, code

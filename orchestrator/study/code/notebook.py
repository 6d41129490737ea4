"""The code of a class that was given from Python, as from a notebook."""

import inspect
import pickle
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

from lmvcat.contract.method import Method
from lmvcat.errors import InputError
from lmvcat.methods.registry import as_method
from orchestrator.study.code.fingerprint import Fingerprint, Meaning, Text
from orchestrator.study.code.modules import UserCode
from orchestrator.study.code.sources import MEANING_FILE, TEXT_FILE

LISTING_FILE = "notebook.txt"


class LiveCode(UserCode):
    """A class or function with no file. It reaches workers by value, with all that it uses."""

    def __init__(self, cls: Any) -> None:
        import cloudpickle

        super().__init__({}, [])
        fingerprint = Fingerprint(cls)
        self.digest = self.copy_digest = fingerprint.digest
        self._meaning = Meaning(cls, fingerprint.functions).digest
        self._text = f"{sys.implementation.cache_tag} {Text(cls, fingerprint.functions).digest}"
        self._listing = "\n".join(dict.fromkeys(map(_source, fingerprint.functions)))
        # Never unpickled in this process: cloudpickle would rewire the notebook's own class.
        self._cls: Any = cls
        with ExitStack() as stack:
            for module in fingerprint.modules:
                if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                self.pickled = cloudpickle.dumps(cls)
            except (pickle.PicklingError, TypeError) as error:
                raise InputError(
                    f"{getattr(cls, '__name__', cls)} uses something that cannot be sent to a "
                    f"worker ({error}). Put it in a .py file, and name it as module:Class."
                ) from None

    def find(self, name: str) -> type[Method]:
        return as_method(self.function(name))

    def function(self, name: str) -> Any:
        self._cls = getattr(self, "_cls", None) or pickle.loads(self.pickled)
        return self._cls

    def kept(self) -> Mapping[str, bytes]:
        texts = {LISTING_FILE: self._listing, MEANING_FILE: self._meaning, TEXT_FILE: self._text}
        return {name: text.encode() for name, text in texts.items()}


def _source(function: Any) -> str:
    with suppress(OSError, TypeError):
        return f"# {function.__qualname__}\n{inspect.getsource(function.__code__)}"
    return ""

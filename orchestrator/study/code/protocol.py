"""What a study needs of the code behind a method, wherever that code lies."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from types import MappingProxyType
from typing import Any

from lmvcat.contract.method import Method
from lmvcat.errors import InputError, explained
from lmvcat.methods.registry import find_method
from orchestrator.records.inputs import SameAs
from orchestrator.study.code.ledger import Ledger
from orchestrator.study.code.reads import Reads


class Code:
    """As it stands, that of a built-in method. It travels to workers by pickle."""

    digest: str | None = None
    """What stands for it in trials' keys."""
    copy_digest: str | None = None
    """What names its copy and its ledger. After --same-as, `digest` is an earlier version's."""
    files: Mapping[str, bytes] = MappingProxyType({})
    """Its source, by each file's path under an importable folder."""
    roots: Sequence[Path] = ()
    """The folders in which those files were found."""
    model_classes: frozenset[str] | None = None
    """The names of its classes that are methods or torch modules."""
    deterministic = False
    """Whether torch must use only algorithms that repeat exactly."""

    # These three are the driver's.
    ledger: Ledger | None = None
    same_as: SameAs | None = None
    changed: Sequence[str] = ()
    """The files that give it another digest than the last run had."""

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).items()
        return {name: value for name, value in state if name[0] != "_" and name != "ledger"}

    @property
    def home(self) -> Path | None:
        """The folder from which the files that it reads are named."""
        return self.roots[0] if self.roots else None

    def reads(self) -> Reads:
        """Return what it has read in this process."""
        return {}

    def note_inputs(self, method: type[Method], params: Mapping[str, Any]) -> None:
        """Note the files that a trial will read where no audit hook sees it."""

    def take_over(self, same_as: SameAs) -> None:
        self.same_as, self.digest = same_as, same_as.source_digest

    def keyed(self, deciding: dict[str, Any]) -> dict[str, Any]:
        """Leave out the parameters that the version of --same-as lacked, while they change nothing.

        With any other value, such a parameter means what this code makes of it.
        """
        if not (same_as := self.same_as):
            return deciding
        return {
            name: [same_as.owners[name], value] if name in same_as.new_params else value
            for name, value in deciding.items()
            if name not in same_as.new_params or same_as.new_params[name] != value
        }

    def importable(self) -> AbstractContextManager[None]:
        """Make the code importable, so that its parameters can be checked."""
        return nullcontext()

    def running(self) -> AbstractContextManager[None]:
        """Make the code ready to be found and trained."""
        return self.importable()

    def find(self, name: str) -> type[Method]:
        return find_method(name)

    def function(self, name: str) -> Callable[..., Any]:
        """Return the one behind module:function."""
        module, _, attribute = name.partition(":")
        try:
            found = getattr(import_module(module), attribute, None)
        except Exception as error:  # a user's module can raise anything
            raise InputError(
                f"Cannot import '{module}' ({explained(error)}). Fix it, or put it by the study."
            ) from error
        if not callable(found):
            raise InputError(f"'{module}' has no function '{attribute}'. Write module:function.")
        return found

    def kept(self) -> Mapping[str, bytes]:
        """Return the files of its copy in a study's folder."""
        return self.files

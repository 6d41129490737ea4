"""The source of a user's own method: what goes into its trials' keys, and out to workers."""

import ast
import hashlib
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import resolve_name
from pathlib import Path

from lmvcat.errors import InputError

_OURS = ("lmvcat", "orchestrator")


@dataclass(frozen=True)
class UserCode:
    """A module, and the modules beside it that it imports, directly or not."""

    root: str  # the folder on sys.path that holds them
    files: dict[str, bytes]  # path under the root -> source

    def digest(self) -> str:
        hasher = hashlib.sha256()
        for name, source in sorted(self.files.items()):
            # Git may change line ends between machines, and they change no result.
            hasher.update(repr((name, source.replace(b"\r\n", b"\n"))).encode())
        return hasher.hexdigest()

    def make_importable(self) -> None:
        """On a worker: use the files in place if they are there unchanged, else a copy of them."""
        root = Path(self.root)
        if not all(_holds(root / name, source) for name, source in self.files.items()):
            root = Path(tempfile.mkdtemp(prefix="method-", dir=Path.cwd()))
            for name, source in self.files.items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_bytes(source)
            sys.path.insert(0, str(root))
        elif self.root not in sys.path:
            sys.path.append(self.root)


def read_user_code(module_name: str) -> UserCode:
    """Collect the source behind a module that is already imported."""
    file = getattr(sys.modules[module_name], "__file__", None)
    if module_name == "__main__" or not file or not file.endswith(".py"):
        raise InputError(
            f"Workers cannot import '{module_name}'. Put the method in a .py file of its own, and "
            "name it as module:Class."
        )
    path = Path(file).absolute()
    root = path.parents[module_name.count(".") + (path.name == "__init__.py")]
    # Beside an installed package lie all the other libraries.
    package = module_name.partition(".")[0] if root.name.endswith("-packages") else None
    files: dict[str, bytes] = {}
    waiting = [module_name]
    while waiting:
        parts = waiting.pop().split(".")
        if parts[0] in _OURS or package not in (None, parts[0]):
            continue
        if len(parts) > 1:
            waiting.append(".".join(parts[:-1]))
        for name in ("/".join([*parts, "__init__.py"]), "/".join(parts) + ".py"):
            if name not in files and (root / name).is_file():
                files[name] = (root / name).read_bytes()
                waiting.extend(_imports(files[name], ".".join(name.split("/")[:-1])))
    return UserCode(str(root), files)


def _imports(source: bytes, package: str) -> Iterator[str]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:  # a module that is only imported in a branch that never runs
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _holds(path: Path, source: bytes) -> bool:
    try:
        return path.read_bytes() == source
    except OSError:
        return False

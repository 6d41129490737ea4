"""Finding a method by its name."""

import inspect
import logging
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lmvcat.contract.ensemble import Composite, Ensemble
from lmvcat.contract.method import Method, name_of
from lmvcat.contract.saved import read_description
from lmvcat.errors import InputError, explained
from lmvcat.methods.estimator.method import is_classifier_class, method_of_classifier
from lmvcat.settings import suggest
from lmvcat.training.method import TorchMethod, opening_on
from lmvcat.training.plain_module import is_module_class, method_of_module

logger = logging.getLogger("lmvcat")

# These import torch with their module, so nothing may import one that a user has not named.
SUCCESSORS = {
    "dicnet": "lmvcat.methods.deep.dicnet:DICNet",
    "mtd": "lmvcat.methods.deep.mtd:MTD",
    "aimnet": "lmvcat.methods.deep.aimnet:AIMNet",
    "sip": "lmvcat.methods.deep.sip:SIP",
    "rank": "lmvcat.methods.deep.rank:RANK",
    "drls": "lmvcat.methods.deep.drls:DRLS",
    "scsd": "lmvcat.methods.deep.scsd:SCSD",
}
# Importing the others must stay cheap: a study file is checked against their parameters.
REGISTERED = {
    "lmvcat": "lmvcat.methods.lmvcat.method:LMVCAT",
    "prior": "lmvcat.methods.prior:Prior",
    "dm2l": "lmvcat.methods.shallow.dm2l:DM2L",
    "naiml": "lmvcat.methods.shallow.naiml:NAIML",
    "glocal": "lmvcat.methods.shallow.glocal:GLOCAL",
    "c2ae": "lmvcat.methods.deep.c2ae:C2AE",
    "imsf": "lmvcat.methods.shallow.imsf:IMSF",
    "imvwl": "lmvcat.methods.shallow.imvwl:IMvWL",
    "mvl_iv": "lmvcat.methods.shallow.mvl_iv:MVLIV",
    "lrmmc": "lmvcat.methods.shallow.lrmmc:LrMMC",
    "mvel": "lmvcat.methods.shallow.mvel:MvEL",
    "kernel_ridge": "lmvcat.methods.shallow.kernel_ridge:KernelRidge",
    "logistic": "lmvcat.methods.estimator.linear:Logistic",
    "lasso": "lmvcat.methods.estimator.linear:Lasso",
    "extra_trees": "lmvcat.methods.estimator.trees:ExtraTrees",
    "auto": "lmvcat.methods.auto.method:Auto",
    **SUCCESSORS,
}


def find_method(name: str) -> type[Method]:
    """Return the class behind a registered name, or behind `package.module:Class`."""
    module_name, colon, class_name = REGISTERED.get(name.lower(), name).partition(":")
    if not colon:
        raise InputError(
            f"Unknown method '{name}'. {suggest(name, REGISTERED)} "
            "Name a method of your own as package.module:Class."
        )
    try:
        module = import_module(module_name)
    except Exception as error:  # a user's module can raise anything
        raise InputError(
            f"Cannot import '{module_name}' ({explained(error)}). Fix it, or put it "
            "in the current folder or on PYTHONPATH."
        ) from error
    found = getattr(module, class_name, None)
    if not (_is_method(found) or is_module_class(found) or is_classifier_class(found)):
        raise InputError(
            f"'{module_name}' has no subclass of lmvcat.Method or torch.nn.Module named "
            f"'{class_name}', and no class of that name with fit and predict_proba."
        )
    return as_method(found)


def as_method(found: Any) -> type[Method]:
    """Check a Method's class, or make one of a torch module's or a classifier's class."""
    if is_module_class(found):
        found = method_of_module(found)
    elif is_classifier_class(found) and not _is_method(found):
        found = method_of_classifier(found)
    if not _is_method(found):
        raise InputError(
            f"{found!r} is no subclass of lmvcat.Method or torch.nn.Module, and no class with fit "
            "and predict_proba."
        )
    if inspect.isabstract(found):
        missing = " and ".join(sorted(found.__abstractmethods__))
        raise InputError(f"{name_of(found)} must define {missing}.")
    _check_members(found)
    return found


def _is_method(found: object) -> bool:
    return inspect.isclass(found) and issubclass(found, Method)


def create(name: str | type, /, **params: Any) -> Method:
    """Make an untrained model: `create("lmvcat", preset="compact", alpha=1)`."""
    return (find_method(name) if isinstance(name, str) else as_method(name))(**params)


def load_model(
    path: str | PathLike[str], method: str | type | None = None, *, device: str | None = None
) -> Method:
    """Open a saved model. One of an unregistered class opens only if `method` names that class.

    `device` takes the place of the one that it was trained with.
    """
    if device is not None:
        return _load_on(device, path, method)
    if _is_ensemble(Path(path)):
        return _load_ensemble(Path(path), method)
    if method is None:
        method = read_description(Path(path)).method
        if method not in REGISTERED:
            raise InputError(
                f"{path} was saved by '{method}', and opening it would run that code. If you "
                f"trust it, name it: load_model(path, method='{method}'), or --method in a command."
            )
    return (find_method(method) if isinstance(method, str) else as_method(method)).load(path)


def _load_on(device: str, path: str | PathLike[str], method: str | type | None) -> Method:
    with opening_on(device):
        model = load_model(path, method)
    if not _is_on_the_loop(model):
        logger.warning("The device has no effect on %s, which is not on the training loop.", path)
    return model


def _is_on_the_loop(model: Method) -> bool:
    members = model.members if isinstance(model, Composite) else ()
    return isinstance(model, TorchMethod) or any(map(_is_on_the_loop, members))


def _is_ensemble(path: Path) -> bool:
    with suppress(InputError):  # a method with a `save` of its own may write anything
        return read_description(path).method == Ensemble.registered_name
    return False


def _load_ensemble(path: Path, method: str | type | None) -> Ensemble:
    """Open an ensemble. `method` names the user's classes among its members, with commas."""
    model = Ensemble.load(path)
    names: list[str] = model.params.methods
    custom = list(dict.fromkeys(name for name in names if name not in REGISTERED))
    given = [*map(str.strip, method.split(","))] if isinstance(method, str) else [method]
    if custom and (method is None or len(given) != len(custom)):
        raise InputError(
            f"{path} has members that were saved by {' and '.join(custom)}, and opening it would "
            "run that code. If you trust it, name it: "
            f"load_model(path, method='{','.join(custom)}'), "
            "or --method in a command."
        )
    # By position only where a class has moved, and so has another name.
    classes = dict(zip(custom, custom if {*custom} == {*given} else given, strict=False))
    folders = zip(model.member_folders(path), names, strict=True)
    model.members = [load_model(folder, classes.get(name, name)) for folder, name in folders]
    return model


def _check_members(method: type[Method]) -> None:
    def is_table(value: Any) -> bool:
        is_mapping = isinstance(value, Mapping)
        return is_mapping and all(
            isinstance(k, str) and isinstance(v, Mapping) for k, v in value.items()
        )

    is_model = inspect.isclass(method.Params) and issubclass(method.Params, BaseModel)
    checks = {
        "Params": (is_model, "a subclass of pydantic's BaseModel"),
        "title": (isinstance(method.title or "", str), "text"),
        "revision": (
            str(method.revision).removesuffix(".0").lstrip("-").isdecimal(),
            "a whole number",
        ),
        "epochs_parameter": (
            not is_model or method.epochs_parameter in (None, *method.Params.model_fields),
            "the name of one of its parameters, or None",
        ),
        "search_space": (is_table(method.search_space), "a dict of ranges, by parameter"),
        "ablations": (is_table(method.ablations), "a dict of overrides, by name"),
    }
    for member, (is_right, wanted) in checks.items():
        if not is_right:
            raise InputError(f"{name_of(method)}.{member} must be {wanted}.")

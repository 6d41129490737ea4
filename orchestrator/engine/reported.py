"""What a method says about itself, made safe for a record, MLflow and the report."""

import json
import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

from lmvcat.contract.method import Method, name_of
from lmvcat.errors import LmvcatError, explained

logger = logging.getLogger("lmvcat")

_MOST_DIAGNOSTIC_BYTES = 2**20
_LAST_EPOCH = 2**31


def clean_text(text: str) -> str:
    """JSON cannot hold the lone surrogates that stand for undecodable bytes."""
    return text.encode(errors="backslashreplace").decode()


def device_of(model: Method | None) -> str:
    name = getattr(model, "device_name", "")
    return clean_text(str(name))[:200] if _is_device(name) else "unknown"


def _is_device(name: object) -> bool:
    return isinstance(name, str) or type(name).__name__ == "device"  # a torch.device


def epoch_values(epoch: Any, values: Any) -> tuple[int, dict[str, float]]:
    try:
        if 0 <= (number := int(epoch)) < _LAST_EPOCH and number == epoch:
            return number, {clean_text(str(name)): float(v) for name, v in values.items()}
    except (TypeError, ValueError, AttributeError, OverflowError, RuntimeError):
        pass
    raise LmvcatError(
        "on_epoch takes an epoch's number and a dict of numbers, as in on_epoch(1, {'loss': 0.5})."
    )


def diagnostics_of(model: Method, n_views: int) -> dict[str, Any]:
    """Return a model's diagnostics. Any that cannot be stored are left out, with a warning."""
    who = name_of(type(model))
    if not _is_device(model.device_name):
        logger.warning("%s: device_name is no text, so its device is recorded as unknown.", who)
    try:
        given = model.diagnostics()
        if not isinstance(given, Mapping):
            raise TypeError(f"it returned a {type(given).__name__}, not a dict")
        return dict(_storable(given, n_views, who))
    except Exception as error:
        logger.warning("%s: diagnostics() is left out. %s", who, explained(error))
        return {}


def _storable(given: Mapping[Any, Any], n_views: int, who: str) -> Iterator[tuple[str, Any]]:
    for name, value in given.items():
        try:
            text = json.dumps(value, default=_listed, ensure_ascii=False).encode()
            value = json.loads(text, parse_constant=lambda _: None)
            if len(text) > _MOST_DIAGNOSTIC_BYTES:
                raise ValueError("it is over 1 MB")
            _check_meaning(name, value, n_views)
        except (TypeError, ValueError, RecursionError) as error:
            logger.warning("%s: '%s' of diagnostics() is left out: %s.", who, name, error)
        else:
            yield clean_text(str(name)), value


def _listed(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return value.tolist()


def _check_meaning(name: str, value: Any, n_views: int) -> None:
    """Check the two diagnostics that the report draws."""
    if name == "epoch_kept" and not (_is_number(value) and 0 <= value < _LAST_EPOCH):
        raise ValueError("it must be an epoch's number")
    if name == "view_weights":
        is_list = isinstance(value, list) and len(value) == n_views
        if not (is_list and all(map(_is_number, value))):
            raise ValueError("it must hold one finite number for each view")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < math.inf

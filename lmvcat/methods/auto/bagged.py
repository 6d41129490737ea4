"""One member's models, one for each bag, and their form as plain arrays."""

import json
from dataclasses import dataclass

import numpy as np

from lmvcat.contract.method import Method
from lmvcat.contract.saved import Signature
from lmvcat.data.dataset import Dataset
from lmvcat.errors import InputError
from lmvcat.methods.auto.members import METHODS
from lmvcat.methods.registry import create

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Bagged:
    label: str
    models: list[Method]

    def scores(self, data: Dataset) -> np.ndarray:
        return np.mean([model.predict_scores(data) for model in self.models], axis=0)


def to_arrays(members: list[Bagged]) -> Arrays:
    """Store the members with their methods and parameters, which a later `auto` may not choose."""
    listed = []
    arrays: Arrays = {}
    for number, member in enumerate(members):
        first = member.models[0]
        params = first.params.model_dump(mode="json")
        listed.append([member.label, first.registered_name, params, len(member.models)])
        for bag, model in enumerate(member.models):
            arrays |= {f"{number}.{bag}.{name}": array for name, array in model.state().items()}
    return arrays | {"members": as_array(listed)}


def from_arrays(arrays: Arrays, signature: Signature | None) -> list[Bagged]:
    members = []
    for number, (label, method, params, bags) in enumerate(json.loads(arrays["members"].tobytes())):
        if method not in METHODS:  # a file must not name code to run
            raise InputError(f"This release's auto has no member '{method}'. Upgrade lmvcat.")
        members.append(Bagged(label, [create(method, **params) for _ in range(bags)]))
        for bag, model in enumerate(members[-1].models):
            model.signature = signature
            model.restore(under(f"{number}.{bag}.", arrays))
    return members


def as_array(value: object) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }

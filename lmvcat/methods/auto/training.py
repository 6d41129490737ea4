"""Training `auto`'s members in bags, and storing them as arrays for checkpoints and models."""

import copy
import io
import json
import logging
import time
from dataclasses import dataclass
from zipfile import BadZipFile

import numpy as np

from lmvcat.contract.method import Method
from lmvcat.contract.saved import Signature
from lmvcat.contract.supervision import Supervision
from lmvcat.data.dataset import Dataset
from lmvcat.errors import DivergedError, InputError
from lmvcat.methods.auto.members import METHODS, LineUp, Member, held_out_rows
from lmvcat.methods.auto.stacking import Stack
from lmvcat.methods.registry import create

Arrays = dict[str, np.ndarray]

logger = logging.getLogger("lmvcat")

_LIKELY = 0.3  # about half of the hidden labels above it are true


@dataclass(frozen=True)
class Bagged:
    """One member's models, one for each bag."""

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


class Training:
    def __init__(
        self, train: Dataset, line_up: LineUp, seed: int, supervision: Supervision
    ) -> None:
        self._train, self._seed, self._supervision = train, seed, supervision
        self._members, self._deduced = line_up.members, deduced(train)
        self.bags = held_out_rows(self._deduced, line_up, seed)
        self.trained: list[Bagged] = []
        self.diverged: dict[str, str] = {}  # a member's label -> its error
        self._held_out: list[np.ndarray] = []  # each trained member's scores

    def run(self) -> Stack:
        self._resume()
        members, saved_at = self._members, time.monotonic()
        for number in range(len(self.trained) + len(self.diverged), len(members)):
            member = members[number]
            self._supervision.announce(f"member {number + 1}/{len(members)}: {member.label}")
            try:
                self._add(member)
            except DivergedError as error:
                self.diverged[member.label] = str(error)
            is_due = time.monotonic() - saved_at >= self._supervision.checkpoint_seconds
            if is_due and number + 1 < len(members):
                self._save()
                saved_at = time.monotonic()
        for label, cause in self.diverged.items():
            logger.warning("auto leaves out its member '%s', which diverged. %s", label, cause)
        return self._stack()

    def _stack(self) -> Stack:
        """Stack the members so far, on the known labels. Deduced ones would be mostly false."""
        if not self.trained:
            raise DivergedError("Every member of auto diverged. Check the features' units.")
        return Stack.fit(self._train, self.bags, self._held_out)

    def _add(self, member: Member) -> None:
        models, scores, on_progress = [], [], self._supervision.on_progress
        for number, bag in enumerate(self.bags):
            rows = self._deduced.take(np.delete(np.arange(len(self._train)), bag))
            if member.on_completed_labels:
                rows = completed(rows, self._guesses(rows, number))
            model = create(member.method, **member.params)
            model.supervision = Supervision(
                on_progress=on_progress, may_replay=self._supervision.may_replay
            )
            seed = np.random.SeedSequence([self._seed, number, *member.label.encode()])
            model.fit(rows, seed=int(seed.generate_state(1)[0]), on_epoch=lambda *_: on_progress())
            model.supervision = None
            models.append(model)
            scores.append(_finite(model, self._train.take(bag)))
        self.trained.append(Bagged(member.label, models))
        self._held_out.append(np.vstack(scores))

    def _guesses(self, rows: Dataset, bag: int) -> np.ndarray:
        """Score rows with that bag's models alone, which have seen none of its held-out rows."""
        stack = self._stack()
        models = (self.trained[n].models[bag] for n in np.flatnonzero(stack.weights).tolist())
        return stack.probabilities(model.predict_scores(rows) for model in models)

    def _save(self) -> None:
        supervision = self._supervision
        if supervision.save_checkpoint:
            facts = [self.diverged, supervision.earlier_seconds + supervision.clock()]
            arrays = {"facts": as_array(facts), "held_out": np.array(self._held_out)}
            buffer = io.BytesIO()
            np.savez(buffer, allow_pickle=False, **arrays, **to_arrays(self.trained))
            supervision.save_checkpoint(buffer.getvalue())

    def _resume(self) -> None:
        content, self._supervision.checkpoint = self._supervision.checkpoint, None
        if content is None:
            return
        try:
            arrays = dict(np.load(io.BytesIO(content)))
        except (BadZipFile, ValueError, OSError, EOFError):
            logger.warning("auto: a checkpoint is damaged, so its trial starts over.")
            return
        self.trained = from_arrays(arrays, Signature.of(self._train))
        self._held_out = list(arrays["held_out"])
        self.diverged, self._supervision.earlier_seconds = json.loads(arrays["facts"].tobytes())


def _finite(model: Method, rows: Dataset) -> np.ndarray:
    scores = np.asarray(model.predict_scores(rows), np.float64)
    if not np.isfinite(scores).all():
        raise DivergedError("Its scores hold NaN or infinity.")
    return scores


def deduced(train: Dataset) -> Dataset:
    """Fill in hidden classes: a true one rules out the others, and all but one leave the last."""
    if train.task != "classes":
        return train
    labels, known = train.known_labels()
    n_true = labels.sum(axis=1, keepdims=True)
    is_last = (n_true == 0) & ((~known).sum(axis=1, keepdims=True) == 1)
    return _with(train, labels + (is_last & ~known), known | is_last | (n_true == 1))


def completed(train: Dataset, scores: np.ndarray) -> Dataset:
    """Take the hidden labels as true that score highly, given their rows' known labels."""
    labels, known = train.known_labels()
    added = ~known & (scores > _LIKELY)
    return _with(train, labels + added, known | added)


def _with(train: Dataset, labels: np.ndarray, known: np.ndarray) -> Dataset:
    data = copy.copy(train)
    data.labels, data.label_mask = labels, known
    return data

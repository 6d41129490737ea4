"""Where a study's ensembles stand in its plan, and when each fold of one can be blended."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.records.digests import digest
from orchestrator.records.formats import ENSEMBLE, FULL, Configuration, MethodEntry, Plan, Record
from orchestrator.records.results import Trial
from orchestrator.records.store import PREDICTIONS_FILE, VALIDATION_FILE
from orchestrator.study.ensembles import Ensemble

REVISION = 3  # raise it when the same members start to give other weights


def with_ensembles(plan: Plan, ensembles: Sequence[Ensemble], warn: Callable[[str], None]) -> Plan:
    """The plan, with each ensemble wherever at least two of its members run."""
    places: dict[object, dict[tuple[str, str], Configuration]] = defaultdict(dict)
    for config in plan.configs if ensembles else ():
        if config.stage == "final":
            places[config.dataset, config.condition][config.method, config.variant] = config
    for ensemble in ensembles:
        label, n_before = ensemble.label, len(plan.configs)
        for here in places.values():
            members = [member for member in ensemble.members if member in here]
            if len(members) > 1:
                plan.configs.append(_beside(here[members[0]], label, members))
        if len(plan.configs) == n_before:
            warn(f"No two members of '{label}' run at the same place, so it does not run.")
        plan.methods.append(MethodEntry.untrained(label, ENSEMBLE, REVISION))
    return plan


def _beside(member: Configuration, label: str, members: list[tuple[str, str]]) -> Configuration:
    return Configuration(
        stage="final",
        dataset=member.dataset,
        method=label,
        variant=FULL,
        condition=member.condition,
        folds=member.folds,
        n_train=member.n_train,
        n_test=member.n_test,
        base={},
        overrides={},
        search=None,
        members=members,
    )


@dataclass(frozen=True)
class Blend:
    """One fold of an ensemble, with the records that hold its members' predictions."""

    trial: Trial
    sources: list[Record]


class Ensembles:
    """Follows the members' trials. Configurations go by their index in `plan.configs`.

    A member's trial that holds no predictions trains again under a key of its own, so that its
    record stays. Those repeats form a configuration that no table shows.
    """

    def __init__(self, plan: Plan, records: Mapping[str, Record]) -> None:
        self.ready: dict[str, Blend] = {}  # by key
        self._plan, self._records = plan, records
        plan.configs[:] = [config for config in plan.configs if not config.is_repeat]
        self._members: dict[int, list[int]] = {}
        self._used_by: dict[int, list[int]] = defaultdict(list)
        self._waiting: dict[str, set[tuple[int, int]]] = defaultdict(set)  # ensembles and folds
        self._due: set[tuple[int, int]] = set()
        self._repeat_keys: dict[int, dict[int, str]] = defaultdict(dict)  # by member and fold
        self._repeat_of: dict[int, int] = {}
        self._untold: Counter[int] = Counter()
        finals = [(index, c) for index, c in enumerate(plan.configs) if c.stage == "final"]
        index_of = {(c.dataset, c.condition, c.method, c.variant): index for index, c in finals}
        for index, config in finals:
            if config.members:
                plan.configs[index] = config.model_copy(update={"keys": []})
                place = config.dataset, config.condition
                self._members[index] = [index_of[*place, *member] for member in config.members]
                for member in self._members[index]:
                    self._used_by[member].append(index)

    def note_keys(self, member: int) -> None:
        """That configuration has more keys than it had."""
        configs = self._plan.configs
        for index in self._used_by.get(member, ()):
            keys = list(configs[index].keys)
            more = (configs[other].keys[len(keys) :] for other in self._members[index])
            common = {"ensemble": REVISION, "metric": self._plan.metric}
            keys += [digest(common | {"members": own}) for own in zip(*more, strict=False)]
            configs[index] = configs[index].model_copy(update={"keys": keys})
            self._due |= {(index, fold) for fold in range(len(configs[member].keys))}

    def note_record(self, key: str) -> None:
        self._due |= self._waiting.pop(key, set())

    def advance(self) -> list[Configuration]:
        """Add to `ready` what has become so. Returns the repeats that have to be trained."""
        due, self._due = sorted(self._due), set()
        for index, fold in due:
            self._check(index, fold)
        members = {member for index, _ in due for member in self._members[index]}
        return [self._repeat(member) for member in sorted(members & self._repeat_keys.keys())]

    def news(self) -> Iterator[str]:
        """The repeats that have not been announced yet."""
        untold, self._untold = self._untold, Counter()
        for member, count in untold.items():
            config = self._plan.configs[member]
            yield (
                f"{config.method} on {config.dataset} at {config.condition} runs again for the "
                f"ensembles ({config.variant}, {count} fold(s)): its trials hold no validation "
                "predictions. The recorded scores stay."
            )

    def _check(self, index: int, fold: int) -> None:
        config = self._plan.configs[index]
        is_done = fold < len(config.keys) and config.keys[fold] in self._records
        keys = [self._source(member, fold, is_done) for member in self._members[index]]
        for key in keys:
            if key and key not in self._records:
                self._waiting[key].add((index, fold))
        sources = [self._records[key] for key in keys if key in self._records]
        statuses = {source.status for source in sources}
        is_whole = len(sources) == len(keys) and "failed" not in statuses
        if is_whole and "complete" in statuses and not is_done:
            self.ready[config.keys[fold]] = Blend(Trial(config.keys[fold], config, fold), sources)

    def _source(self, member: int, fold: int, is_done: bool) -> str:
        """The key of the trial that has, or will have, a member's predictions. Empty if unknown."""
        own = self._plan.configs[member].keys
        key = first = own[fold] if fold < len(own) else ""
        while key in self._records and _lacks_predictions(self._records[key]):
            again = digest({"repeat": key})
            if is_done and again not in self._records:
                break
            key = again
        if key != first and self._repeat_keys[member].get(fold) != key:
            self._repeat_keys[member][fold] = key
            if key not in self._records:
                self._untold[member] += 1
        return key

    def _repeat(self, member: int) -> Configuration:
        configs = self._plan.configs
        config, repeated = configs[member], self._repeat_keys[member]
        keys = [repeated.get(fold, key) for fold, key in enumerate(config.keys)]
        changes = {"variant": f"{config.variant} (again)", "keys": keys, "is_repeat": True}
        index = self._repeat_of.setdefault(member, len(configs))
        configs[index : index + 1] = [config.model_copy(update=changes)]
        return configs[index]


def _lacks_predictions(record: Record) -> bool:
    has_both = {PREDICTIONS_FILE, VALIDATION_FILE} <= record.files.keys()
    return record.status == "complete" and not has_both

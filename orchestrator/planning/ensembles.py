"""Where a study's ensembles stand in its plan, and when each fold of one can be blended."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from orchestrator.records.digests import digest
from orchestrator.records.ensembles import is_outdated
from orchestrator.records.formats import (
    ENSEMBLE,
    FULL,
    Configuration,
    FurtherMetric,
    MethodEntry,
    Plan,
    Record,
)
from orchestrator.records.origins import Blended, FoldPlan
from orchestrator.records.results import Trial, trials_of
from orchestrator.records.store import PREDICTIONS_FILE, VALIDATION_FILE
from orchestrator.study.ensembles import Ensemble

REVISION = 3  # raise it when the same members start to give other weights


def with_ensembles(plan: Plan, ensembles: Sequence[Ensemble], warn: Callable[[str], None]) -> Plan:
    """Return the plan, with each ensemble wherever at least two of its members run."""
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
        n_train=member.n_train,
        n_test=member.n_test,
        origin=Blended(members),
        fold_plans=[FoldPlan(fold_plan.fold_digest) for fold_plan in member.fold_plans],
    )


class Ensembles:
    """Follows the members' trials. Configurations go by their index in `plan.configs`."""

    def __init__(self, plan: Plan, records: Mapping[str, Record]) -> None:
        self._plan, self._records = plan, records
        self._repeats = Repeats(plan, records)
        self._unannounced: dict[str, Configuration] = {}  # blended again, by a fold's key
        self._members: dict[int, list[int]] = {}
        self._used_by: dict[int, list[int]] = defaultdict(list)
        self._waiting: dict[str, set[tuple[int, int]]] = defaultdict(set)  # ensembles and folds
        self._due: set[tuple[int, int]] = set()
        finals = [(index, c) for index, c in enumerate(plan.configs) if c.stage == "final"]
        index_of = {(c.dataset, c.condition, c.method, c.variant): index for index, c in finals}
        for index, config in finals:
            if isinstance(config.origin, Blended):
                place = config.dataset, config.condition
                self._members[index] = [index_of[*place, *names] for names in config.origin.members]
                for member in self._members[index]:
                    self._used_by[member].append(index)

    def note_keys(self, member: int) -> None:
        """Note that a member's configuration has gained keys."""
        folds = range(len(self._plan.configs[member].keys))
        self._due |= {(index, fold) for index in self._used_by.get(member, ()) for fold in folds}

    def note_record(self, key: str) -> None:
        self._due |= self._waiting.pop(key, set())

    def advance(self) -> list[Trial]:
        """Return the blends whose members are all recorded, and members that must train again."""
        due, self._due = sorted(self._due), set()
        blends = [trial for index, fold in due if (trial := self._blend(index, fold))]
        members = {member for index, _ in due for member in self._members[index]}
        return [*self._repeats.trials(members), *blends]

    def news(self) -> Iterator[str]:
        """Announce each blend and member that has to be done again, once."""
        yield from self._repeats.news()
        unannounced, self._unannounced = self._unannounced, {}
        places = (f"{c.method} on {c.dataset} at {c.condition}" for c in unannounced.values())
        for place in dict.fromkeys(places):
            yield (
                f"{place} is blended again: a member has run again, with other scores. The earlier "
                "records stay."
            )

    def _blend(self, index: int, fold: int) -> Trial | None:
        configs, members = self._plan.configs, self._members[index]
        member_keys = [configs[member].fold_plans[fold].key for member in members]
        name = self._plan.metric_of(configs[index].dataset)
        metric = self._plan.further_metrics.get(name, FurtherMetric()).own_digest or name
        key = first = digest({"ensemble": REVISION, "metric": metric, "members": member_keys})
        while key in self._records and is_outdated(self._records[key], self._records):
            key = digest({"repeat": key})  # its record stays
        if all(member_keys) and configs[index].fold_plans[fold].key != key:
            # A new object, since snapshots in other threads hold the old one.
            configs[index] = configs[index].with_keys({fold: key})
        is_done = key in self._records
        inputs = [self._repeats.source(member, fold, is_done) for member in members]
        for missing in set(filter(None, inputs)) - self._records.keys():
            self._waiting[missing].add((index, fold))
        statuses = {record.status if record else None for record in map(self._records.get, inputs)}
        if is_done or {None, "failed"} & statuses or "complete" not in statuses:
            return None
        if key != first:
            self._unannounced[key] = configs[index]
        return Trial(key, configs[index], fold, inputs=tuple(inputs))


class Repeats:
    """The members of ensembles that train again, since their trials hold no predictions.

    Those of one member form a configuration that no table shows. Members go by their index in
    `plan.configs`.
    """

    def __init__(self, plan: Plan, records: Mapping[str, Record]) -> None:
        self._plan, self._records = plan, records
        plan.configs[:] = [config for config in plan.configs if not config.is_repeat]
        self._keys: dict[int, dict[int, str]] = defaultdict(dict)  # by member and fold
        self._index_of: dict[int, int] = {}
        self._unannounced: Counter[int] = Counter()

    def source(self, member: int, fold: int, is_blended: bool) -> str:
        """Return the key of the trial with a member's predictions. Empty if it is not known yet."""
        key = first = self._plan.configs[member].fold_plans[fold].key or ""
        while key in self._records and _lacks_predictions(self._records[key]):
            again = digest({"repeat": key})
            if is_blended and again not in self._records:
                break
            key = again
        if key != first and self._keys[member].get(fold) != key:
            self._keys[member][fold] = key
            self._unannounced[member] += key not in self._records
        return key

    def trials(self, members: set[int]) -> Iterator[Trial]:
        """Put these members' repeats into the plan."""
        configs = self._plan.configs
        for member in sorted(members & self._keys.keys()):
            changes = {
                "variant": f"{configs[member].variant} (again)",
                "is_repeat": True,
                "seeds": 1,
            }
            repeat = configs[member].with_keys(self._keys[member]).model_copy(update=changes)
            index = self._index_of.setdefault(member, len(configs))
            configs[index : index + 1] = [repeat]
            yield from trials_of(repeat)

    def news(self) -> Iterator[str]:
        """Announce each member that must train again, once."""
        counts, self._unannounced = +self._unannounced, Counter()
        for member, count in counts.items():
            config = self._plan.configs[member]
            yield (
                f"{config.method} on {config.dataset} at {config.condition} runs again for the "
                f"ensembles ({config.variant}, {count} fold(s)): its trials hold no validation "
                "predictions. The recorded scores stay."
            )


def _lacks_predictions(record: Record) -> bool:
    has_both = {PREDICTIONS_FILE, VALIDATION_FILE} <= record.files.keys()
    return record.status == "complete" and not has_both

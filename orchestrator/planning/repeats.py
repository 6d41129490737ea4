"""Training an ensemble's member again, where its trial's predictions are missing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from orchestrator.records.digests import digest
from orchestrator.records.formats import Plan, Record
from orchestrator.records.results import Trial, trials_of
from orchestrator.records.store import PREDICTIONS_FILE, VALIDATION_FILE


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
        """The key of the trial that has, or will have, a member's predictions. Empty if unknown."""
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

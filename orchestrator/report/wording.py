"""How numbers, names and conditions are written, the same in tables, figures and sentences."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from lmvcat.data.folds import Condition
from orchestrator.records.formats import FULL, Configuration, MethodEntry, Plan, Search
from orchestrator.records.metrics import metric_title
from orchestrator.report.departures import declared, marks
from orchestrator.report.formulas import packed
from orchestrator.report.significance import LEVEL

DATASET = "Data set"
RATIO_TITLES = {
    "view_missing": "Views missing",
    "label_missing": "Labels missing",
    "train_ratio": "Training rows",
    "validation_ratio": "Validation rows",
    "test_view_missing": "Test views missing",
    "label_noise": "Label noise",
}
FOLD = "Fold"
UNSET = {  # what a table says of a ratio that only its other rows set
    "Training rows": "the rest",
    "Validation rows": "default",
    "Test views missing": "as in training",
    "Label noise": "0%",
}
_SEARCHED = "searched"

Place = dict[str, str]  # where a result belongs: a column's title -> its value
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Names:
    """What the methods and variants of one study are called."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        plain = {
            m.label: given_name(plan, m.label) or given_name(plan, m.title) or _title(m)
            for m in plan.methods
        }
        if plan.main.version and any(map(is_earlier_version, plan.methods)):
            plain[plan.main.label] += f" v{plan.main.version}"
        uses = Counter(plain.values())
        self.titles = {}
        for m in plan.methods:
            title = plain[m.label]
            added = ", ".join([*([m.label] if uses[title] > 1 else []), *marks(plan, m)])
            self.titles[m.label] = f"{title} ({added})" if added else title
        self.main = self.titles[plan.main.label]

    def of(self, group: Configuration | Search) -> str:
        return self.member(group.method, group.variant)

    def member(self, method: str, variant: str) -> str:
        return self.titles[method] if variant == FULL else self.variant(variant)

    def variant(self, label: str) -> str:
        built_in = "Full model" if label == FULL else declared(self._plan.main).ablations.get(label)
        return given_name(self._plan, label) or built_in or label


def _title(method: MethodEntry) -> str:
    title = method.title.removesuffix(f"@v{method.version}")
    if title == method.name:
        title = "Label prior" if title == "prior" else title.rpartition(":")[2]
    return f"{title} v{method.version}" if is_earlier_version(method) else title


def is_earlier_version(method: MethodEntry) -> bool:
    return method.title.endswith(f"@v{method.version}")


def given_name(plan: Plan, name: str) -> str | None:
    """Return what `report.names` calls it, if anything."""
    names = plan.study.report.get("names", {})
    others = (new for old, new in names.items() if old.casefold() == name.casefold())
    given = names.get(name) or next(others, None)
    return packed(given["tex"]) if isinstance(given, dict) else given


def parameter_name(plan: Plan, name: str) -> str:
    is_plain = re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)*", name)
    return given_name(plan, name) or (name.replace("_", " ") if is_plain else name)


def chosen_by(plan: Plan) -> str:
    """Name the metric that searches and ensembles choose by, or each if the data sets differ."""
    metrics = [plan.metric_of(entry.name) for entry in plan.datasets] or [plan.metric]
    return " or ".join(dict.fromkeys(metric_title(metric) for metric in metrics))


def place_of(dataset: str | None, condition: Condition) -> Place:
    ratios = {RATIO_TITLES[name]: percent(ratio) for name, ratio in condition.ratios().items()}
    return ratios if dataset is None else {DATASET: dataset, **ratios}


def place_of_search(search: Search) -> Place:
    searched = {RATIO_TITLES[name]: _SEARCHED for name in search.ratios}
    fold = {} if search.fold is None else {FOLD: str(search.fold)}
    return place_of(search.dataset, search.condition) | searched | fold


def by_setting(
    plan: Plan, items: Iterable[T], config_of: Callable[[T], Any] = lambda config: config
) -> dict[tuple[str, Condition], list[T]]:
    """Group by data set, in the study's order, and by condition, ascending."""
    order = {entry.name: number for number, entry in enumerate(plan.datasets)}
    found = grouped(items, lambda item: (config_of(item).dataset, config_of(item).condition))
    return {place: found[place] for place in sorted(found, key=lambda p: (order[p[0]], p[1]))}


def shared(places: Sequence[Place]) -> Place:
    """Return the part that all of them have in common."""
    first = places[0] if places else {}
    return {key: value for key, value in first.items() if all(p.get(key) == value for p in places)}


def without(place: Place, keys: Iterable[str]) -> Place:
    dropped = set(keys)
    return {key: value for key, value in place.items() if key not in dropped}


def describe(place: Place) -> str:
    """Write a place, such as `corel5k, 50% views missing, 70% training rows`."""

    def part(key: str, value: str) -> str:
        if key == FOLD:
            return f"fold {value}"
        if key not in RATIO_TITLES.values():
            return value
        if value == _SEARCHED:
            return f"a searched fraction of {key.lower()}"
        return f"{value} {key.lower()}"

    return ", ".join(part(key, value) for key, value in place.items())


def setting(place: Place) -> str:
    """Write a caption's closing sentence, with its leading space."""
    return f" Setting: {describe(place)}." if place else ""


def mask_notes(plan: Plan, configs: Iterable[Configuration]) -> list[str]:
    """Write a sentence for each function that drew these configs' gaps."""
    used = {config.dataset for config in configs}
    drawn = grouped((d for d in plan.datasets if d.masks and d.name in used), lambda d: d.masks)
    return [
        f"The gaps of {listing(d.name for d in datasets)} were drawn by {masks}. The missing "
        "ratios are what it was asked for."
        for masks, datasets in drawn.items()
    ]


def percent(ratio: float) -> str:
    return f"{100 * ratio:g}%"


def signed(difference: float, fewest: int = 4) -> str:
    """Write a difference with as many decimals as it takes to show its sign."""
    for decimals in range(fewest, 10):
        if round(difference, decimals):
            return f"{difference:+.{decimals}f}"
    return f"{0:.{fewest}f}"


def p_value(p: float) -> str:
    if p < 0.001:
        return "<0.001"
    # 0.050 would not show on which side of the level it lies.
    return f"{p:.5f}" if round(p, 3) == LEVEL else f"{p:.3f}"


def p_text(p: float) -> str:
    return f"p = {p_value(p)}".replace("= <", "< ")


def value_text(value: Any, digits: int = 6) -> str:
    if isinstance(value, float):
        return f"{float(f'{value:.{digits}g}'):g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def point_text(plan: Plan, point: Mapping[str, Any]) -> str:
    return ", ".join(f"{given_name(plan, k) or k} {value_text(v, 3)}" for k, v in point.items())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def ordinal(number: int) -> str:
    endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{endings.get(number % 10, 'th')}"


def fold_count(configs: Iterable[Configuration]) -> str:
    counts = sorted({config.folds for config in configs})
    return counted(counts[0], "fold") if len(counts) == 1 else f"{counts[0]} to {counts[-1]} folds"


def listing(items: Iterable[str], limit: int = 8) -> str:
    """Write `a, b and c`, without repeats, and with semicolons if a name has a comma."""
    names = list(dict.fromkeys(items))
    if len(names) > limit:
        names = [*names[: limit - 1], f"{len(names) - limit + 1:,} more"]
    if len(names) > 2 and any(", " in re.sub(r"\(.*\)", "", name) for name in names):
        return f"{'; '.join(names[:-1])}; and {names[-1]}"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def slugs(names: Iterable[str]) -> dict[str, str]:
    """Give each name a part of a file name that is unique, and safe on every system."""
    found: dict[str, str] = {}
    for name in dict.fromkeys(names):
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        stem = slug = re.sub(r"[^a-z0-9]+", "-", letters)[:40].strip("-") or "grid"
        repeat = 1
        while slug in found.values():
            repeat += 1
            slug = f"{stem}-{repeat}"
        found[name] = slug
    return found


def code_point(character: str) -> str:
    """Write what stands in for a character that a font lacks."""
    return f"[U+{ord(character):04X}]"


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)

"""What the report reads from the data's labels, and the files that stand for them in an export."""

import io
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import combinations

import numpy as np

from lmvcat.metrics import label_aucs
from orchestrator.records.formats import FULL, Configuration, DatasetEntry
from orchestrator.records.labels import UNREADABLE, Labels, read_labels
from orchestrator.records.predictions import read_scores
from orchestrator.records.results import Results
from orchestrator.records.store import PREDICTIONS_FILE
from orchestrator.report.caching import once
from orchestrator.report.joining import stored_entry

_FOLDER = "by_label"
_FACTS = f"{_FOLDER}/datasets.json"


@dataclass(frozen=True)
class LabelFacts:
    names: list[str]
    positives: list[int]  # among all rows
    unlabelled: float  # the share of the scored rows that have no positive


@once
def _labels(results: Results) -> dict[str, Labels | None]:
    names = (entry.name for entry in results.plan.datasets)
    return {name: read_labels(results.store, stored_entry(results, name)) for name in names}


@once
def _exported(results: Results) -> dict[str, dict]:
    with suppress(OSError, ValueError):
        return dict(json.loads((results.store.folder / _FACTS).read_bytes()))
    return {}


def _as_exported(results: Results, dataset: str) -> dict:
    entry = stored_entry(results, dataset)
    facts = _exported(results).get(entry.name, {})
    return facts if facts.get("digest") == entry.digest else {}


def label_facts(results: Results, dataset: str) -> LabelFacts | None:
    """Describe a data set's labels. None where the folder lacks them."""
    if labels := _labels(results)[dataset]:
        positive, scored = labels.values & labels.known, labels.known.any(axis=1)
        share = float((~positive[scored].any(axis=1)).mean()) if scored.any() else 0.0
        return LabelFacts(labels.names, positive.sum(axis=0).tolist(), share)
    facts = _as_exported(results, dataset).get("labels")
    return LabelFacts(**facts) if facts else None


@once
def row_groups(results: Results) -> dict[str, int]:
    """A data set -> a number that those entries have in common which share their rows."""
    groups = {entry.name: number for number, entry in enumerate(results.plan.datasets)}
    for one, other in combinations(results.plan.datasets, 2):
        if _share_rows(results, one, other):
            kept, dropped = sorted((groups[one.name], groups[other.name]))
            groups = {name: kept if group == dropped else group for name, group in groups.items()}
    return groups


def _share_rows(results: Results, one: DatasetEntry, other: DatasetEntry) -> bool:
    """Whether they have the same content, file, or labels beside other views or masks."""
    if (one.digest and one.digest == other.digest) or one.source == other.source:
        return True
    first, second = (_labels(results)[entry.name] for entry in (one, other))
    if first is None or second is None:
        ours, theirs = (_as_exported(results, entry.name).get("rows") for entry in (one, other))
        return ours is not None and ours == theirs
    if first.values.shape != second.values.shape:
        return False
    known = first.known & second.known
    return bool(first.values[known].any() and (first.values == second.values)[known].all())


def label_scores(results: Results, config: Configuration) -> dict[str, np.ndarray]:
    """A trial's key -> each label's test AUC, and for the main method its AP too, a row each."""
    labels, found = _labels(results)[config.dataset], {}
    for key in filter(results.records.__contains__, config.keys):
        with suppress(*UNREADABLE):
            if labels is None:
                found[key] = np.load(results.store.folder / _FOLDER / f"{key}.npy")
                continue
            scores, rows = read_scores(results.store, key, PREDICTIONS_FILE)
            arrays = (scores, labels.values[rows] & labels.known[rows], labels.known[rows])
            is_main = config.method == results.plan.main.label
            found[key] = np.array(
                [label_aucs(*arrays), _ap(*arrays)] if is_main else [label_aucs(*arrays)]
            )
    return found


def label_files(results: Results) -> dict[str, bytes]:
    """An export holds these, since it holds no labels."""
    datasets = {}
    for shown in results.plan.datasets:
        entry, facts = stored_entry(results, shown.name), label_facts(results, shown.name)
        summary = {"rows": row_groups(results)[shown.name], "labels": facts and asdict(facts)}
        datasets[entry.name] = {"digest": entry.digest, **summary}
    files = {_FACTS: json.dumps(datasets).encode()}
    for config in (config for config in results.finals if config.variant == FULL):
        for key, scores in label_scores(results, config).items():
            np.save(buffer := io.BytesIO(), scores)
            files.setdefault(f"{_FOLDER}/{key}.npy", buffer.getvalue())
    return files


def _ap(scores: np.ndarray, positive: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Compute each label's average precision. A row counts with all that tie with it."""
    found = np.full(scores.shape[1], np.nan)
    for label in np.flatnonzero(positive.any(axis=0)):
        true, every = (np.sort(-scores[rows[:, label], label]) for rows in (positive, known))
        found[label] = (true.searchsorted(true, "right") / every.searchsorted(true, "right")).mean()
    return found

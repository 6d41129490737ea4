"""`lmvcat-sweep history`: a study's versions, and what changed between two of them."""

import difflib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from rich.console import RenderableType
from rich.text import Text

from lmvcat.errors import InputError
from lmvcat.metrics import default_metric, evaluate
from orchestrator.records.history import OPTIMISM, History, Pairing
from orchestrator.records.inputs import SameAs, read_notes
from orchestrator.records.labels import UNREADABLE, Labels, read_labels
from orchestrator.records.metrics import metric_title
from orchestrator.records.predictions import read_scores
from orchestrator.records.store import VALIDATION_FILE, Store
from orchestrator.records.versions import Version, version_named
from orchestrator.terminal.display import Display
from orchestrator.terminal.views import plain_table

_MOST = 5  # labels or rows, in each direction


def history(store: Store, names: Sequence[str], *, test: bool = False) -> None:
    if len(names) not in (0, 2):
        raise InputError("Name two versions to compare, such as v1 v2, or none for the list.")
    if names and test:
        raise InputError("--test adds a column to the list of versions. Name none with it.")
    display, record = Display(), History(store, plan := store.read_plan())
    title = metric_title(plan.metric)
    versions = [version_named(name, record.versions) for name in names]
    for part in _compared(record, title, *versions) if versions else _table(record, title, test):
        display.say(Text(part) if isinstance(part, str) else part)


def _table(history: History, title: str, with_test: bool) -> Iterator[RenderableType]:
    versions = list(history.versions.values())
    if not versions:
        yield "No version yet: the main method has no result."
        return
    reference = history.reference.name
    scores = [f"validation\n{title}", f"against\n{reference}"]
    scores += [f"test\n{title}"] if with_test else []
    table = plain_table("version", "date", "lines", "folds", *scores, "note")
    table.padding = (0, 1, 0, 0)
    for column in table.columns[:-1]:  # in 80 columns, only the note gives way
        column.no_wrap = True
    for before, standing in zip([None, *versions], history.standings(), strict=False):
        version = standing.version
        is_marked = {"now": version is history.current, "best": standing.is_best}
        marks = ", ".join(filter(is_marked.get, is_marked))
        figures = [
            (standing.validation, ".3f"),
            (standing.difference, "+.3f"),
            (standing.test, ".3f"),
        ]
        cells = [
            f"{version.name} ({marks})" if marks and len(versions) > 1 else version.name,
            f"{version.definition.started.astimezone():%Y-%m-%d}",
            _changed_lines(history.store, before, version) if before else "",
            str(standing.folds) if standing.source == "final" else "search",
            *("-" if x is None else format(x, form) for x, form in figures[: len(scores)]),
            version.runs.note,
        ]
        table.add_row(*map(Text, cells))
    yield table
    yield (
        f"Scores are means over the folds that a version shares with {reference}, or else over its "
        f"own. A row marked `search` has its search's winner, and is never the best. {OPTIMISM}"
    )
    if with_test:
        yield "Choosing a version by its test scores spoils those too."
    for version in versions:
        yield from (f"Warning in {version.name}: {text}" for text in history.warnings(version))
    notes = (note for _, note in read_notes(history.store, SameAs))
    for note in sorted(notes, key=lambda note: note.time):
        yield (
            f"On {note.time.astimezone():%Y-%m-%d}, {len(note.carried_over)} record(s) of "
            f"v{note.version} were carried over to edited code of {note.method}, by --same-as."
        )


def _changed_lines(store: Store, old: Version, new: Version) -> str:
    marks = [line[0] for line in _code_diff(store, old, new) if line[:3] not in ("+++", "---")]
    return f"+{marks.count('+')} -{marks.count('-')}"


def _code_diff(store: Store, old: Version, new: Version) -> Iterator[str]:
    before, after = (
        store.read_code(version.definition.method.source_digest) for version in (old, new)
    )
    for name in sorted(before.keys() | after.keys()):
        sides = before.get(name, b""), after.get(name, b"")
        if sides[0] == sides[1] or name.endswith(".digest"):
            continue
        if any(b"\0" in side for side in sides):
            yield f"Binary file {name} differs"
            continue
        one, other = (side.decode(errors="replace").splitlines() for side in sides)
        places = f"{old.name}/{name}", f"{new.name}/{name}"
        yield from difflib.unified_diff(one, other, *places, lineterm="")


def _compared(history: History, title: str, old: Version, new: Version) -> Iterator[RenderableType]:
    for version in (old, new):
        date = f"{version.definition.started.astimezone():%Y-%m-%d %H:%M}"
        yield f"{version.name}, {date}: {version.runs.note}".removesuffix(": ")
        yield from (f"Warning in {version.name}: {text}" for text in history.warnings(version))
    yield Text("\nCode", "bold")
    for version in (old, new):
        digest = version.definition.method.source_digest
        if digest and not history.store.read_code(digest):
            yield f"The study has no copy of the code of {version.name}."
    lines = list(_code_diff(history.store, old, new))
    styles = {"+": "green", "-": "red"}
    yield from (
        Text(line, styles.get(line[0], ""), no_wrap=False) for line in lines or ["The same."]
    )
    yield Text("\nSettings", "bold")
    before, after = _settings(old), _settings(new)
    yield from [
        f"{key}: {before.get(key, 'not set')} -> {after.get(key, 'not set')}"
        for key in dict.fromkeys([*before, *after])
        if before.get(key) != after.get(key)
    ] or ["The same."]
    yield Text("\nScores", "bold")
    yield history.sentence(pairing := history.pair(old, new), title)
    if pairing.scores:
        yield OPTIMISM
        yield from _gains_and_losses(history.store, pairing)


def _settings(version: Version) -> dict[str, str]:
    definition = version.definition
    search = {k: v for k, v in (definition.search or {}).items() if k not in ("space", "trials")}
    space = {k: axis.model_dump(exclude_defaults=True) for k, axis in definition.space.items()}
    sections: dict[str, dict[str, Any]] = {
        "": definition.method.model_dump(include={"name", "revision"})
        | definition.model_dump(include={"params_from"}, exclude_none=True),
        "params.": definition.params,
        **{f"{name}: params.": params for name, params in version.dataset_params.items()},
        "search.": search,
        "search.space.": space,
    }
    return {
        f"{prefix}{key}": json.dumps(value, ensure_ascii=False)
        for prefix, values in sections.items()
        for key, value in values.items()
    }


def _gains_and_losses(store: Store, pairing: Pairing) -> Iterator[RenderableType]:
    """Show where validation scores rose and fell, by label and by row, as means over the folds."""
    by_label: dict[tuple[str, str], list[float]] = defaultdict(list)
    by_row: dict[tuple[str, str], list[float]] = defaultdict(list)
    stored: dict[str, Labels | None] = {}
    for old, new in pairing.folds:
        data = new.place.dataset
        if data.digest not in stored:
            stored[data.digest] = read_labels(store, data) or read_labels(store, old.place.dataset)
        try:
            (before, rows), (after, _) = (
                read_scores(store, fold.record.key, VALIDATION_FILE) for fold in (old, new)
            )
        except UNREADABLE:
            continue
        if labels := stored[data.digest]:
            truth = labels.values[rows], labels.known[rows]
            gains = _label_scores(after, *truth) - _label_scores(before, *truth)
            for name, gain in zip(labels.names, gains, strict=True):
                by_label[data.name, name] += [gain] if np.isfinite(gain) else []
            gains = _row_scores(after, *truth) - _row_scores(before, *truth)
            for row, gain in zip(rows.tolist(), gains, strict=True):
                name = labels.row_ids[row] if labels.row_ids else str(row + 1)
                by_row[data.name, name] += [gain] if np.isfinite(gain) else []
    if not by_row:
        yield (
            "Labels and rows cannot be compared: that needs both versions' final trials with their "
            "validation scores, and the labels that a run stores."
        )
    for what, measure, gains_of in (("label", "AUC", by_label), ("row", "AP", by_row)):
        means = sorted((fmean(by_fold), place) for place, by_fold in gains_of.items() if by_fold)
        gained = [mean for mean in means[::-1][:_MOST] if mean[0] > 0]
        if shown := gained + [mean for mean in means[:_MOST][::-1] if mean[0] < 0]:
            yield Text(f"\nThe validation {what}s that gained and lost most", "bold")
            table = plain_table("data set", what, f"change in {measure}")
            for gain, place in shown:
                table.add_row(*map(Text, place), f"{gain:+.3f}")
            yield table
    if any(labels and len(labels.names) == 1 for labels in stored.values()):
        yield "With one label, a row's change is that in the score of its true class."


def _label_scores(scores: np.ndarray, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    return _each(scores.T[:, :, None], labels.T[:, :, None], known.T[:, :, None], default_metric(1))


def _row_scores(scores: np.ndarray, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    if labels.shape[1] == 1:
        return np.where(known, np.where(labels, scores, 1 - scores), np.nan)[:, 0]
    return _each(scores[:, None], labels[:, None], known[:, None], "ap")


def _each(scores: np.ndarray, labels: np.ndarray, known: np.ndarray, metric: str) -> np.ndarray:
    parts = zip(scores, labels, known, strict=True)
    return np.array(
        [evaluate(*part, metrics=[metric])[metric] if part[2].any() else np.nan for part in parts]
    )

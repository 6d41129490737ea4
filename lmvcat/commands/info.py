"""`lmvcat info`."""

import json
from collections.abc import Sequence
from typing import Any

from lmvcat.commands.arguments import sort_assignments
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.reading import commas, shortened
from lmvcat.data.source import Reading, read_source
from lmvcat.settings import validate


def show_info(source: str, assignments: Sequence[str], *, as_json: bool) -> None:
    options = validate(ReaderOptions, sort_assignments(assignments, {})["dataset"])
    facts = _facts(read_source(source, options))
    print(json.dumps(facts, indent=2) if as_json else _as_text(facts))


def _facts(reading: Reading) -> dict[str, Any]:
    data = reading.data
    labels, known = data.labels, data.label_mask
    return {
        "samples": len(data),
        "view_dims": data.view_dims,
        "labels": data.n_labels,
        "view_missing": float((~data.view_mask).mean()),
        "label_missing": None if known is None else float((~known).mean()),
        "view_missing_by_view": (~data.view_mask).mean(axis=0).tolist(),
        "view_names": data.view_names,
        "label_names": data.label_names,
        "label_positives": [] if labels is None else (labels == 1).sum(axis=0).tolist(),
        "task": data.task if data.n_labels else None,
        "groups": len(set(data.groups)) if data.groups else None,
        "digest": data.digest(),
        "notes": reading.notes,
    }


def _as_text(facts: dict[str, Any]) -> str:
    names = [shortened(name) for name in facts["view_names"]]
    width = max(map(len, names))
    lines = [
        f"samples  {facts['samples']:,}"
        + (f", in {facts['groups']:,} groups" if facts["groups"] else ""),
        f"views    {len(names)}, {facts['view_missing']:.1%} missing",
    ]
    for name, dim, missing in zip(
        names, facts["view_dims"], facts["view_missing_by_view"], strict=True
    ):
        lines.append(f"  {name:<{width}}  {dim:>6,} features  {missing:>6.1%} missing")
    if facts["labels"]:
        counts = zip(facts["label_names"], facts["label_positives"], strict=True)
        lines += [
            f"labels   {facts['labels']:,}, {facts['label_missing']:.1%} unknown, "
            f"{sum(facts['label_positives']) / facts['samples']:.2f} known positives a row",
            f"  {commas(f'{name} ({count:,})' for name, count in counts)}",
        ]
        if facts["task"] == "classes":
            lines.append("  Each row has one class.")
        pairs = zip(facts["label_names"], facts["label_positives"], strict=True)
        if never := [name for name, count in pairs if not count]:
            lines.append(f"  True in no row, so never learned: {commas(never)}.")
    else:
        lines.append(
            "labels   none; if there are some, name them with the option labels=NAME, or with "
            "their column's number"
        )
    return "\n".join([*lines, f"digest   {facts['digest'][:12]}", "", *facts["notes"]])

"""Which metric a study tests, which it chooses by, and which further ones it shows."""

from collections.abc import Iterable

from lmvcat.errors import InputError
from lmvcat.metrics import CLASS_METRICS, METRICS, default_metric
from orchestrator.records.formats import DatasetEntry, FurtherMetric
from orchestrator.records.metrics import OF_CLASSES, has_classes
from orchestrator.study.loading import Study
from orchestrator.study.values import listed


def choosing_metric(named: str | None, entry: DatasetEntry) -> str:
    """`auc` is undefined with one label, where the others of its kind are only constant."""
    if named in CLASS_METRICS and entry.task == "labels":
        raise InputError(
            f"search.metric: {named} needs one class a row, and rows of {entry.name} have several "
            "labels or none. Use ap, macro_auc or macro_f1."
        )
    is_undefined = (named, entry.n_labels) == ("auc", 1)
    return (None if is_undefined else named) or default_metric(entry.n_labels)


def tested_metric(named: str | None, entries: list[DatasetEntry]) -> str:
    """One that suits every data set. Classes are still searched by AP, as their keys have it."""
    if not named and all(map(has_classes, entries)):
        return "macro_auc"
    return choosing_metric(named, min(entries, key=lambda entry: entry.n_labels or 2))


def further_metrics(
    study: Study, entries: list[DatasetEntry], searched: Iterable[str]
) -> dict[str, FurtherMetric]:
    names = [*(OF_CLASSES if any(map(has_classes, entries)) else ()), *searched]
    names += [*listed(study.file.report.metrics or []), study.named_metric or "ap", *study.metrics]
    return {
        name: study.metrics[name].entry() if name in study.metrics else FurtherMetric()
        for name in names
        if name not in METRICS
    }

"""A stored study's `report` key, as its file and the overrides have it now."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lmvcat.errors import InputError
from lmvcat.metrics import ALL_METRICS
from lmvcat.settings import SettingError, suggest, validate
from orchestrator.records.formats import FurtherMetric
from orchestrator.records.results import Results
from orchestrator.report.checks import check_settings
from orchestrator.study.overrides import apply_override
from orchestrator.study.report_keys import ReportSpec
from orchestrator.study.source_text import StudyText, find_study, shipped_studies
from orchestrator.study.values import listed


def apply_report_edits(
    results: Results, study: str, overrides: Mapping[str, Any], warn: Callable[[str], None]
) -> None:
    """Apply the edits. With no file, overrides apply to the key as the study last had it."""
    report_keys = {k: v for k, v in overrides.items() if k.partition(".")[0] in ("report", "name")}
    stored = results.plan.study.report
    if not (text := _from_file(study, report_keys, results.plan.name, warn)):
        text = StudyText({"report": stored}, report_keys)
        if not {"report", "report.quoted"} & report_keys.keys() and "quoted" in stored:
            apply_override(text.content, "report.quoted", stored["quoted"])  # it may be relative
    try:
        spec = validate(ReportSpec, text.content.get("report") or {})
    except SettingError as error:
        raise text.located(error.under("report")) from None
    if (settings := spec.model_dump(mode="json", exclude_unset=True)) != stored:
        results.plan.study.root["report"] = settings
    _add_metrics(results, listed(spec.metrics or []))
    for warning in check_settings(results):
        warn(warning)


def _add_metrics(results: Results, names: list[Any]) -> None:
    """A built-in one comes from the stored predictions. A user's needs a run, for its code."""
    plan = results.plan
    for name in (name for name in names if name not in plan.metric_names):
        if name not in ALL_METRICS:
            raise InputError(
                f"report.metrics: the study last ran with no metric '{name}'. "
                f"{suggest(name, [*ALL_METRICS, *plan.further_metrics])} Run the study to add "
                "one of your own, which trains nothing."
            )
        plan.further_metrics[name] = FurtherMetric()
    results.with_further_scores()


def _from_file(
    study: str, overrides: Mapping[str, Any], name: str, warn: Callable[[str], None]
) -> StudyText | None:
    try:
        path = find_study(study)
    except InputError:
        return None
    # A shipped study is never edited, and the overrides that it ran with must stay.
    if path in shipped_studies().values() and path != Path(study):
        return None
    try:
        text = StudyText(path, overrides)
    except InputError as error:
        warn(f"{error} The report's settings stay as the study ran with them.")
        return None
    return text if str(text.content.get("name") or path.stem) == name else None

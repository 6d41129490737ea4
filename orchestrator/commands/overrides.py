"""Overrides on a stored study: applying those of its report, and judging the others."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lmvcat.errors import InputError
from lmvcat.metrics import ALL_METRICS
from lmvcat.settings import UNKNOWN_KEY, SettingError, suggest, validate
from orchestrator.records.formats import FurtherMetric, Plan
from orchestrator.records.results import Results
from orchestrator.report.checks import check_settings
from orchestrator.study.overrides import apply_override
from orchestrator.study.report_keys import ReportSpec
from orchestrator.study.schema import StudyFile
from orchestrator.study.source_text import StudyText, find_study, shipped_studies
from orchestrator.study.values import listed

_USE_THE_TRACKER = ("sync", "ui")
_DECIDE_NO_RESULT = ("resources", "tracking", "keep_models", "note_without_gpu")


def tracking_uri(overrides: Mapping[str, Any]) -> str | None:
    """Return the `tracking.uri` that the overrides set, in either spelling."""
    content: dict[str, Any] = {}
    for key, value in overrides.items():
        if key in ("tracking", "tracking.uri"):
            apply_override(content, key, value)
    tracking = content.get("tracking")
    return str(tracking["uri"]) if isinstance(tracking, dict) and tracking.get("uri") else None


def override_warnings(verb: str, overrides: Mapping[str, Any]) -> list[str]:
    """Warn of overrides that a stored study ignores, and refuse one that no run could take."""
    for key, value in overrides.items():
        _check(key, value)
    used = {"name"}
    if verb in _USE_THE_TRACKER and tracking_uri(overrides):
        used |= {"tracking", "tracking.uri"}
    if verb in ("report", "export"):  # `refuse_other_study` judges these
        used |= {key for key in overrides if key.partition(".")[0] not in _DECIDE_NO_RESULT}
    if verb == "export":  # it reads no data
        used.discard("dataset")
    if unused := [key for key in overrides if key not in used]:
        return [
            f"`{verb}` works on the study as it last ran, so these overrides have no effect: "
            f"{', '.join(unused)}. To change the study, run it with them."
        ]
    return []


def refuse_other_study(verb: str, plan: Plan, overrides: Mapping[str, Any]) -> None:
    """Refuse overrides that the study did not run with, since they would seem to have worked."""
    free = ("name", "report", *_DECIDE_NO_RESULT)
    asked = {key: value for key, value in overrides.items() if key.partition(".")[0] not in free}
    if verb == "export":
        asked.pop("dataset", None)
    sections = {key.partition(".")[0] for key in asked}

    def meaning(overrides: Mapping[str, Any]) -> dict[str, Any]:
        content = StudyText(plan.study.root, overrides).content
        file = validate(StudyFile, {k: value for k, value in content.items() if value is not None})
        return file.model_dump(include=sections)

    before, after = (meaning({}), meaning(asked)) if asked else ({}, {})
    differing = {section for section in sections if before[section] != after[section]}
    if changed := [key for key in asked if key.partition(".")[0] in differing]:
        raise InputError(
            f"`{verb}` works on the study as it last ran, which was not with {', '.join(changed)} "
            "as given here. Run the study with these overrides first: it trains only what is new."
        )


def _check(key: str, value: Any) -> None:
    # The study's file may be gone or half edited, so the key is tried on an empty study. A number
    # in it is an index or a label, and one of the two readings has to pass.
    unnumbered = ".".join(part for part in key.split(".") if not part.isdecimal())
    fault = _fault(key, value)
    if fault and unnumbered not in ("", key):
        fault = _fault(unnumbered, value)
        fault = fault if fault and fault.problem.startswith(UNKNOWN_KEY) else None
    if fault:
        raise InputError(f"In the override {key}=...: {fault}")


def _fault(key: str, value: Any) -> SettingError | None:
    content: dict[str, Any] = {"dataset": "data"}
    apply_override(content, key, value)
    try:
        validate(StudyFile, content)
    except SettingError as error:
        is_whole = isinstance(value, str | int | float)  # a later override may complete a mapping
        is_its_value = is_whole and ".".join(map(str, error.location)) == key
        if is_its_value or error.problem.startswith(UNKNOWN_KEY):
            return error
    return None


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
    """Score further built-in metrics from the stored predictions. A user's metric needs a run."""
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

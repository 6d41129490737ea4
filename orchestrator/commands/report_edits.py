"""A stored study's `report` key, as its file and the overrides have it now."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lmvcat.errors import InputError
from lmvcat.settings import SettingError, validate
from orchestrator.records.results import Results
from orchestrator.study.overrides import anchor_paths, apply_override
from orchestrator.study.schema import ReportSpec
from orchestrator.study.source_text import StudyText, find_study, shipped_studies


def apply_report_edits(results: Results, study: str, overrides: Mapping[str, Any]) -> None:
    """With no file, the overrides apply to the key as the study last ran with it."""
    own = {key: value for key, value in overrides.items() if key.partition(".")[0] == "report"}
    if _has_file(study):
        text = StudyText(study, own)
    else:
        content = {"report": results.plan.study.get("report")}
        text = StudyText(content, {})
        text.content = content  # its paths stay as they were stored
        for key, value in own.items():
            apply_override(content, key, value)
        if any(key in ("report", "report.quoted") for key in own):
            anchor_paths(content, Path.cwd())
    try:
        spec = validate(ReportSpec, text.content.get("report") or {})
    except SettingError as error:
        raise text.located(error.under("report")) from None
    settings = spec.model_dump(mode="json", exclude_unset=True)
    if settings != (results.plan.study.get("report") or {}):
        results.plan.study["report"] = settings


def _has_file(study: str) -> bool:
    try:
        path = find_study(study)
    except InputError:
        return False
    # A shipped study is never edited, and the overrides that it ran with must stay.
    return path not in shipped_studies().values() or path == Path(study)

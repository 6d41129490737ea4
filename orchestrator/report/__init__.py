"""A study as a paper's experiment section: statistics, tables, figures and one page."""

from pathlib import Path

from orchestrator.records.results import Results
from orchestrator.report.checks import check_settings
from orchestrator.report.folder import PAGE, ReportFolder
from orchestrator.report.quoted import keep_copy
from orchestrator.report.sentences import findings

__all__ = ["findings", "write_report"]


def write_report(results: Results, *, figures: bool = True) -> Path:
    """Write the study's `report` folder from its store alone, and return the page's path.

    A report that is whole and up to date is left as it is. With `figures=False` nothing is drawn,
    and the next full call completes the report.
    """
    check_settings(results)  # before any file of the last report is replaced
    folder = ReportFolder(results)
    if not folder.is_current(figures):
        with folder.lock():
            if not folder.is_current(figures):  # another process may have just written it
                from orchestrator.report.contents import report_files

                keep_copy(results)
                folder.replace(report_files(results, figures), figures)
    return folder.path / PAGE

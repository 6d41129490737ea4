"""What an exported study tells its reader."""

from collections.abc import Sequence

from orchestrator.records.results import Results

_README = """\
# Supplement

A study of `lmvcat-sweep`. It holds no data and no trained model, and nothing about a single row: no
label, score, fold or mask.

| Path | Content |
|---|---|
| `study.yaml`, `*.py`, `commands/` | The study, and the code of its own methods and scripts |
| `requirements.txt`, `*.whl` | The libraries that it ran with, and `lmvcat` itself |
| `repeat/` | The searches' candidates, so that a repeat tries the same ones |
{records}

## Install

It ran on Python {python}. In this folder:

    python3 -m venv .venv && source .venv/bin/activate
    pip install -r requirements.txt
{rebuilding}
## Repeat the study

That also needs:

{needs}

Then this draws the same folds, and trains everything again:

    lmvcat-sweep study.yaml --out repeat

Compare `repeat/{name}/report/summary.csv` with `{summary}`. Other hardware or versions can change
the last digits, and a search that prunes may then choose another winner.
"""
_RECORDS = """\
| `runs/*/report/` | The report: open `index.html` |
| `runs/*/trials/` | Each trial's record and curves |
| `runs/*/by_label/`, `runs/*/resampled/` | What the report works out from the labels |
| `runs/*/importance/` | What `explain` found, if it ran |"""
_SUMMARY = "| `summary.csv` | The mean scores. The folds are too small to share each one's |"
_REBUILDING = """
## Rebuild the report

This needs no data:

    lmvcat-sweep report study.yaml
"""


def readme(results: Results, needs: Sequence[str], has_records: bool) -> str:
    name = results.store.name
    return _README.format(
        name=name,
        python=results.plan.provenance.get("python", "3.11 or later"),
        records=_RECORDS if has_records else _SUMMARY,
        rebuilding=_REBUILDING if has_records else "",
        summary=f"runs/{name}/report/summary.csv" if has_records else "summary.csv",
        needs="\n".join(f"- {need}" for need in needs),
    )

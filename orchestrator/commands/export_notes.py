"""What an exported study tells its reader."""

from orchestrator.records.formats import Plan
from orchestrator.records.results import Results

_README = """\
# Supplement

A study of `lmvcat-sweep`, without its data and its trained models.

| Path | Content |
|---|---|
| `study.yaml`, `*.py` | The study, and the code of its own methods and masks |
| `requirements.txt` | The versions that it ran with |
| `folds/` | Each fold's rows and masks, as the field's `.mat` fold files |
| `runs/*/report/` | The report: open `index.html` |
| `runs/*/trials/` | Each trial's record, curves and predictions |
| `runs/*/by_label/`, `runs/*/resampled/` | The scores that the report works out from the labels |
| `runs/*/importance/` | What `explain` found, if it ran |
| `repeat/` | The searches' candidates, so that a repeat tries the same ones |

To rebuild the report from the records, with no data:

    lmvcat-sweep report study.yaml

To train everything again, put the data in place, and run:

    lmvcat-sweep study.yaml --out repeat

Then compare `report/summary.csv` under `repeat/` and `runs/`. Other hardware or versions can change
the last digits, and a search that prunes may then choose another winner.

The data sets, with the hash that the report's page shows for each:

{data}
"""


def readme(plan: Plan) -> str:
    lines = [
        f"    {entry.source}{' (built in)' * bool(entry.catalogue)}: {entry.rows:,} rows, "
        f"{entry.n_labels} labels, hash {entry.digest}"
        for entry in plan.datasets
    ]
    return _README.format(data="\n".join(lines))


def versions(results: Results) -> str:
    """For pip. lmvcat is only named, since an index may hold another's package of that name."""
    used: dict[str, dict[str, None]] = {}
    for _, record in results.recorded:
        for name, version in record.versions.items():
            used.setdefault(name, {})[version] = None
    facts = results.plan.provenance.items()
    lines = [f"# {name}: {value}" for name, value in facts if name != "host"]
    for name, (first, *others) in sorted(used.items()):
        line = f"{name}=={first.partition('+')[0]}"
        line += f"  # some trials had {', '.join(others)}" if others else ""
        lines.append(f"# {line}, installed from its source" if name == "lmvcat" else line)
    return "\n".join(lines) + "\n"

"""The study file that `lmvcat-sweep init` prints."""

import math
import os
import textwrap
from typing import Any

from lmvcat.data.built_in import is_named
from lmvcat.data.dataset import Dataset
from lmvcat.data.folds import DEFAULT_COUNT, Condition, draw_layout
from lmvcat.data.reader_options import ReaderOptions
from lmvcat.data.source import read_source
from lmvcat.data.splits import Split
from lmvcat.metrics import default_metric
from lmvcat.settings import validate
from lmvcat.yaml_text import to_yaml

_TRAIN_RATIO = 0.7
_SIMULATED = 0.3  # feasible for any data with two views or more
_SMALL_ROWS, _SMALL_LABELS = 1000, 50  # up to these, a narrower model learns as much


def study_template(source: str, options: dict[str, Any]) -> str:
    """Write a commented study that fits the data, and runs as it is from any folder."""
    reading = read_source(source, validate(ReaderOptions, options))
    data = reading.data
    condition, why = _condition(data)
    count = min(DEFAULT_COUNT, len(set(data.groups or range(len(data)))))
    split: Split = "kfold" if _is_cohort(data) else "random"
    layout = draw_layout(data, condition, 0, 0, split, count, stratify=_is_cohort(data))
    n_train = len(layout.train_rows)
    location = source.lower() if is_named(source) else os.path.abspath(os.path.expanduser(source))
    views = ", ".join(f"{n} ({d:,})" for n, d in zip(data.view_names, data.view_dims, strict=True))
    understood = [
        f"{len(data):,} rows and {data.n_labels:,} labels. Views: {views}.",
        *reading.notes,
    ]
    is_small = n_train <= _SMALL_ROWS and data.n_labels <= _SMALL_LABELS
    metric = "macro_auc" if data.task == "classes" else default_metric(data.n_labels)
    return f"""\
# Save this as a .yaml file and run: lmvcat-sweep FILE.yaml
# After any edit, run the same command again. Finished trials are kept.

{_comment(understood)}
{to_yaml({"dataset": {"path": location, **options} if options else location})}
{_comment([why])}
conditions:
  view_missing: {condition.view_missing:g}
  label_missing: {condition.label_missing:g}
{_folds(data, count)}
seed: 0

method: lmvcat
params:  # sized for {n_train:,} training rows
{textwrap.indent(to_yaml(_params(n_train, is_small)), "  ")}
search:  # scored on validation rows only
  sampler: gp  # starts from the settings above
  trials: 8  # raise it for a thorough search
  metric: {metric}
  space:
{textwrap.indent(_space(data, is_small), "    ")}

baselines: [prior]  # label frequencies; add dm2l for a learned one
# ablations: [no_cformer, no_graph_loss, no_masks]
"""


def _comment(sentences: list[str]) -> str:
    printable = ("".join(c if c.isprintable() else " " for c in text) for text in sentences)
    return "\n".join(f"# {line}" for text in printable for line in textwrap.wrap(text, 98))


def _is_cohort(data: Dataset) -> bool:
    return data.task != "labels" or data.groups is not None


def _folds(data: Dataset, count: int) -> str:
    if not _is_cohort(data):
        return (
            f"  train_ratio: {_TRAIN_RATIO:g}  # the other rows are halved into validation and test"
            "\nfolds: 3  # enough for a first look; papers use 10"
        )
    why = "each row is tested once" + (", and each group stays whole" if data.groups else "")
    return f"folds: {{count: {count}, split: kfold, stratify: true}}  # {why}"


def _condition(data: Dataset) -> tuple[Condition, str]:
    if _is_cohort(data):
        return Condition(0, 0, None), "Nothing is hidden: the data is studied as it is."
    views_missing, labels_missing = (~data.view_mask).mean(), (~data.known_labels()[1]).mean()
    if views_missing or labels_missing:
        return Condition(0, 0, _TRAIN_RATIO), (
            f"The data lacks {views_missing:.1%} of its views and {labels_missing:.1%} of its "
            "labels already, so no more are hidden."
        )
    if len(data.views) == 1:
        return Condition(0, _SIMULATED, _TRAIN_RATIO), (
            "The data is complete, so some training labels are hidden; 0 hides none. Its one view "
            "cannot be hidden. To cut it into several, give init an option such as views=1-3,4-."
        )
    limit = math.floor(100 - 100 / len(data.views)) / 100
    return Condition(_SIMULATED, _SIMULATED, _TRAIN_RATIO), (
        "The data is complete, so some views and training labels are hidden; 0 hides none. A list "
        f"such as [0, {_SIMULATED}] makes a grid. view_missing may be up to {limit:g}."
    )


def _params(n_train: int, is_small: bool) -> dict[str, Any]:
    """Few rows get small batches and more epochs, for about 300 steps."""
    batch_size = 32 if n_train < 200 else 64 if n_train < 1000 else 128
    if is_small:
        epochs = min(60, max(20, 10 * round(30 / math.ceil(n_train / batch_size))))
        sizes = {"width": 64, "embedding_width": 128, "feedforward_width": 128}
    else:
        epochs, sizes = 30 if n_train < 20_000 else 15, {}
    training = {"batch_size": batch_size, "epochs": epochs, "patience": max(8, epochs // 3)}
    return {"preset": "compact", **sizes, **training}


def _space(data: Dataset, is_small: bool) -> str:
    low, high = (0.001, 0.004) if is_small else (0.0005, 0.002)
    lines = [
        f"learning_rate: {{low: {low}, high: {high}, log: true}}",
        "alpha: {low: 0.1, high: 10, log: true}  # the weight of the graph loss",
    ]
    if any(view.min() >= 0 for view in data.views):
        lines.append("scaling: {choices: [power, zscore]}  # power suits histograms and counts")
    return "\n".join(lines)

"""The study file that `lmvcat-sweep init` prints."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmvcat.data.loading import is_named, load_dataset
from lmvcat.yaml_text import to_yaml

if TYPE_CHECKING:
    from lmvcat.data.dataset import Dataset

TRAIN_RATIO = 0.7


def study_template(source: str, hints: dict[str, Any]) -> str:
    """A commented study that fits the data, and runs as it is from any folder."""
    data = load_dataset(source, **hints)
    data.known_labels()
    location = source.lower() if is_named(source) else str(Path(source).expanduser().absolute())
    dataset = {"path": location, **hints} if hints else location
    return f"""\
# {len(data):,} rows, {len(data.views)} views, {data.n_labels} labels
{to_yaml({"dataset": dataset})}
conditions:
  view_missing: {_view_missing(data)}
  train_ratio: {TRAIN_RATIO}
folds: 3

method: lmvcat
params:
  preset: compact

search:
  trials: 6
  space:
    alpha: {{low: 0.01, high: 10, log: true}}

baselines: [prior]
"""


def _view_missing(data: "Dataset") -> float:
    return 0.3 if data.view_mask.all() and len(data.views) > 1 else 0

"""What `explain` found for a row of results. Its file is named by the keys of that row's trials."""

from statistics import fmean

from pydantic import BaseModel

from lmvcat.atomic import atomic_write
from orchestrator.records.digests import digest
from orchestrator.records.ensembles import predictions_stamp
from orchestrator.records.formats import Configuration, Stored
from orchestrator.records.results import Results
from orchestrator.records.store import Store

IMPORTANCE_FOLDER = "importance"


class ViewEntry(BaseModel):
    """Each list has a value for each fold, or None where the metric is undefined."""

    rows: list[int]
    together: list[float | None]
    without: list[float | None]
    alone: list[float | None]

    @property
    def drops(self) -> list[float]:
        pairs = zip(self.together, self.without, strict=True)
        return [a - b for a, b in pairs if a is not None and b is not None]


class FeatureEntry(BaseModel):
    view: int  # from 0
    name: str
    rises: list[float]  # of each fold's Brier score, as a share
    p: float  # adjusted

    @property
    def rise(self) -> float:
        return fmean(self.rises)


class Importance(Stored):
    trials: dict[str, str]  # the key of each fold that it rests on -> the stamp of its predictions
    names_digest: str | None = None  # of the names that the data had
    metric: str  # of the views' scores
    views: list[ViewEntry]  # in the data's order
    features: list[FeatureEntry]  # the most important first
    n_features: int
    unmatched: list[int]  # the folds whose model did not give the recorded scores again


def write_importance(store: Store, config: Configuration, importance: Importance) -> None:
    # Not the store's own writing, which is for the holder of the lock: a driver may be running.
    with atomic_write(store.folder / _name(config), durable=True, tidy=True) as temporary:
        temporary.write_text(importance.model_dump_json(), encoding="utf-8")


def importances(results: Results) -> list[tuple[Configuration, Importance]]:
    """Read the importances that belong to the study's present trials."""
    found = []
    for config in results.finals if (results.store.folder / IMPORTANCE_FOLDER).is_dir() else ():
        stored = results.store.read_file(Importance, _name(config))
        entry = results.plan.dataset(config.dataset)
        if not stored or len({stored.names_digest, entry.names_digest} - {None}) > 1:
            continue
        if all(
            key in results.records and predictions_stamp(results.records[key]) == stamp
            for key, stamp in stored.trials.items()
        ):
            found.append((config, stored))
    return found


def importance_files(results: Results) -> dict[str, bytes]:
    return {
        _name(config): importance.model_dump_json().encode()
        for config, importance in importances(results)
    }


def _name(config: Configuration) -> str:
    return f"{IMPORTANCE_FOLDER}/{digest(list(config.keys))}.json"

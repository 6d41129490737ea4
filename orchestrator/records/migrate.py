"""Pure functions from each older format of a study's folder to the next.

No other file knows that an older format exists. Each function takes a file's content, and a
`Folder` from which it may read others. A step gives the same result where some of those others
have been migrated already, so a migration that was killed simply runs again.
"""

import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatch
from typing import Any

import numpy as np

Json = dict[str, Any]

FORMAT = 2
PLAN_FILE = "outline.json"
_ADDED_LATER = {
    ("clip_norm", "None"),
    ("replay", "auto"),
    ("compile", "auto"),
    ("sized_for", "None"),
}
_MOVED_MODULES = {
    b"lmvcat.methods.base": b"lmvcat.contract.method",
    b"lmvcat.methods.transformer.method": b"lmvcat.methods.lmvcat.method",
    b"from lmvcat.methods import base": b"from lmvcat.contract import method as base",
    b"from orchestrator.results import": b"from orchestrator import",
}


@dataclass(frozen=True)
class Folder:
    """A study's files as they lie on the disk."""

    read: Callable[[str], bytes | None]  # None if there is no such file
    glob: Callable[[str], list[str]]

    def json(self, name: str) -> Json:
        """Return a file's content in the present format, or nothing if it is missing or damaged."""
        try:
            return upgraded(name, json.loads(self.read(name) or b""), self)
        except (ValueError, KeyError, TypeError):
            return {}


def upgraded(name: str, content: Json, folder: Folder) -> Json:
    """Return one file's content in the present format."""
    if content["format"] >= FORMAT:
        return content
    steps = (step for pattern, step in _FROM_1_TO_2.items() if fnmatch(name, pattern))
    return next(steps, _unchanged)(content, folder) | {"format": 2}


def is_current(folder: Folder) -> bool:
    """Say whether a folder has the present format. Its plan tells, since that is written last."""
    try:
        return json.loads(folder.read(PLAN_FILE) or b"")["format"] >= FORMAT
    except (ValueError, KeyError, TypeError):
        return True


def files_to_write(folder: Folder) -> list[str]:
    """Name the files of a folder that is not current, in an order that a kill may cut short."""
    stored = [name for pattern in _FROM_1_TO_2 for name in folder.glob(pattern)]
    return list(dict.fromkeys([*new_files(folder), *stored]))


def new_files(folder: Folder) -> dict[str, Json]:
    """Return the files that an older folder lacks: before 0.2.0, its last run was its version 1."""
    if is_current(folder) or folder.glob("versions/*/version.json"):
        return {}
    try:
        return _first_version(_with_fold_plans(json.loads(folder.read(PLAN_FILE) or b"")), folder)
    except (ValueError, KeyError, TypeError):
        return {}


def labels_of_test_rows(
    folder: Folder, name: str, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return labels and mask from before `labels/`, when only the test rows' were stored."""
    if (content := folder.read(f"test_labels/{name}")) is None:
        return None
    with np.load(io.BytesIO(content)) as arrays:
        if not np.isin(rows, arrays["rows"]).all():
            return None
        places = arrays["rows"].searchsorted(rows)
        return arrays["labels"][places], arrays["label_mask"][places]


def study_of_run(tags: Mapping[str, str], study_tag: str, experiment: str) -> str:
    """Name an MLflow run's study. At first runs had no such tag, and the experiment that name."""
    return tags.get(study_tag, experiment)


def params_in_identity(params: Mapping[str, str]) -> dict[str, str]:
    """Spell an MLflow run's parameters as older runs have them, so that those runs are found."""
    kept = {name: text for name, text in params.items() if (name, text) not in _ADDED_LATER}
    if kept.get("precision") == "auto":
        del kept["precision"]
        kept |= {"precision": "float32"} if "weight_average" in kept else {}
    return kept


def kept_source(name: str, source: bytes) -> bytes:
    """Return a kept copy of a user's module with the imports that this release has."""
    for old, new in _MOVED_MODULES.items() if name.endswith(".py") else ():
        source = re.sub(rb"(?<![\w.])%s\b" % re.escape(old), new, source)
    return source


def earlier_spellings(files: Mapping[str, bytes]) -> Iterator[dict[str, bytes]]:
    """Yield a user's modules as they are, and as they were before their imports moved."""
    yield dict(files)
    for old, new in _MOVED_MODULES.items():
        yield (files := {name: source.replace(new, old) for name, source in files.items()})


def _unchanged(content: Json, folder: Folder) -> Json:
    return content


# The plan and the versions


def _plan(plan: Json, folder: Folder) -> Json:
    plan = _with_fold_plans(plan)
    main = plan["methods"][0]
    if "version" not in main and (first := _first_version(plan, folder)):
        stored = [folder.json(name) for name in folder.glob("versions/*/version.json")]
        if stored in ([], [first["versions/v1/version.json"]]):
            main["version"] = 1
    return plan


def _with_fold_plans(plan: Json) -> Json:
    plan = dict(plan)
    plan["configs"] = [_configuration(arm) for arm in plan.pop("arms")]
    plan["methods"] = [_method(entry) for entry in plan["methods"]]
    plan["further_metrics"] = {
        name: metric | {"scores_id": metric.get("digest")}
        for name, metric in plan.get("further_metrics", {}).items()
    }
    study = plan["study"] = dict(plan["study"])
    if str(study.get("method")).lower() == "dm2l":
        for key in study.keys() & {"dataset", "params", "search", "ablations", "sensitivity"}:
            study[key] = _sigma_as_width(study[key])
    if baselines := study.get("baselines"):
        study["baselines"] = _baselines(baselines)
    plan["study"] = _with_protocol_stated(study, plan)
    return plan


def _with_protocol_stated(study: Json, plan: Json) -> Json:
    """Write down the defaults of the time: the split `random`, and one search for all folds."""
    shared = {search["method"] for search in plan["searches"] if search.get("fold") is None}
    if not (shared or study.get("params_from")):
        return study
    study = deepcopy(study)
    items = study["dataset"] if isinstance(study["dataset"], list) else [study["dataset"]]
    for holder in (study, *(item for item in items if isinstance(item, dict))):
        if folds := holder.get("folds"):
            folds = folds if isinstance(folds, dict) else {"count": folds}
            holder["folds"] = folds if folds.get("file") else {"split": "random"} | folds
    if study.get("search") is not None or study.get("params_from"):
        study["search"] = (study.get("search") or {}) | {"per_fold": False}
        return study
    written: Any = study.get("baselines")
    for item in written if isinstance(written, list) else [written]:
        for label in shared & set(item) if isinstance(item, dict) else ():
            item[label]["search"]["per_fold"] = False
    return study


def _method(entry: Json) -> Json:
    """Mark a copy of code as partial: it lacked modules in other folders or editable packages."""
    return entry | ({"has_whole_copy": False} if entry["source_digest"] else {})


def _configuration(arm: Json) -> Json:
    origin = {"base": arm["base"], "overrides": arm["overrides"]}
    if arm.get("members"):
        origin = {"members": arm["members"]}
    elif arm.get("predictions"):
        origin = {"pattern": arm["predictions"]}
    count, keys, per_fold = arm["folds"], arm.get("keys", []), arm.get("fold_searches")
    digests = arm.get("fold_digests") or [""] * count
    common = {name: arm[name] for name in ("winner", "point", "params") if name in arm}
    winners = arm.get("fold_winners", []) if per_fold else [common] * count
    fold_plans = [
        {
            "fold_digest": digests[fold],
            "search": per_fold[fold] if per_fold else arm["search"],
            "has_own_search": bool(per_fold),
            **(winners[fold] if fold < len(winners) else {}),
            "key": keys[fold] if fold < len(keys) else None,
        }
        for fold in range(count)
    ]
    kept = ("stage", "dataset", "method", "variant", "condition", "n_train", "n_test", "is_repeat")
    fields = {name: arm[name] for name in kept if name in arm}
    return fields | {"origin": origin, "fold_plans": fold_plans}


def _first_version(plan: Json, folder: Folder) -> dict[str, Json]:
    main, study = plan["methods"][0], plan["study"]
    if not (starts := [record["started"] for record in _complete_trials(plan, main, folder)]):
        return {}
    searches = {s["id"]: s for s in plan["searches"] if s["method"] == main["label"]}
    items = study["dataset"] if isinstance(study["dataset"], list) else [study["dataset"]]
    datasets = {d["name"]: (d, item) for d, item in zip(plan["datasets"], items, strict=False)}
    places = []
    for config in (config for config in plan["configs"] if config["stage"] == "final"):
        if (config["method"], config["variant"]) == (main["label"], "full"):
            entry, item = datasets[config["dataset"]]
            ids = dict.fromkeys(fold["search"] for fold in config["fold_plans"] if fold["search"])
            place = {"dataset": entry, "seed": plan["seed"], "config": config}
            place["params"] = (item.get("params") if isinstance(item, dict) else None) or {}
            places.append(place | {"searches": [searches[id_] for id_ in ids]})
    started = min(map(datetime.fromisoformat, starts)).astimezone(UTC)
    definition = {
        "method": main,
        "params": study.get("params") or {},
        "params_from": study.get("params_from"),
        "search": study.get("search"),
        "space": next((s["space"] for s in searches.values() if s["variant"] == "full"), {}),
        "started": started.isoformat(),
    }
    return {
        "versions/v1/runs.json": {"format": 2, "places": places},
        "versions/v1/version.json": {"format": 2, **definition},
    }


def _complete_trials(plan: Json, method: Json, folder: Folder) -> Iterator[Json]:
    configs = (config for config in plan["configs"] if config["method"] == method["label"])
    keys = [fold["key"] for config in configs for fold in config["fold_plans"] if fold["key"]]
    for search in (s for s in plan["searches"] if s["method"] == method["label"]):
        for name in folder.glob(f"searches/{search['id']}/[0-9]*.json"):
            keys += folder.json(name).get("keys", [])
    records = (folder.json(f"trials/{key}/record.json") for key in keys)
    return (record for record in records if record.get("status") == "complete")


def _definition(definition: Json, folder: Folder) -> Json:
    if definition["method"]["name"] == "dm2l":
        definition = definition | {k: _sigma_as_width(definition[k]) for k in ("params", "search")}
    return definition | {"method": _method(definition["method"])}


def _runs(runs: Json, folder: Folder) -> Json:
    places = runs.get("places", [])
    return runs | {"places": [p | {"config": _configuration(p["config"])} for p in places]}


def _baselines(written: Any) -> Any:
    if isinstance(written, list):
        return [_baselines(item) for item in written]
    if not isinstance(written, dict):
        return written
    return {
        label: _sigma_as_width(keys)
        if str((keys or {}).get("method") or label).lower() == "dm2l"
        else keys
        for label, keys in written.items()
    }


def _sigma_as_width(value: Any) -> Any:
    """DM2L's `width` had the second name `sigma`."""
    if isinstance(value, dict):
        return {"width" if k == "sigma" else k: _sigma_as_width(v) for k, v in value.items()}
    return [_sigma_as_width(item) for item in value] if isinstance(value, list) else value


# Records


def _record(record: Json, folder: Folder) -> Json:
    record, params = dict(record), record["params"]
    is_network = {"precision", "weight_average"} <= params.keys()
    if is_network and "ran_with" not in record:
        lacks_tf32 = (params["precision"], record.get("device")) == ("tf32", "cpu")
        precision = "float32" if lacks_tf32 else params["precision"]
        record["ran_with"] = {"precision": precision, "replay": False, "compile": False}
    if record["stage"] == "search" and record.get("versions", {}).get("lmvcat") == "0.1.0":
        record["shared_initial_points"] = 4
    if record.get("point", {}).keys() & {"view_missing", "label_missing"}:
        record["chooses_nearest"] = True  # so that its final trials keep their parameters
    if record["stage"] != "final" or record["status"] == "failed":
        return record
    # Without a digest of its scores, the time tells a trial from the one that replaces it.
    record.setdefault("predictions_digest", _started(record).isoformat())
    if record["method"] == "ensemble":
        return record | {"diagnostics": _with_members_digests(record, folder)}
    if record["status"] == "complete" and record["method"] != "outside":
        return record | _costs(record, is_network)
    return record


def _with_members_digests(blend: Json, folder: Folder) -> Json:
    """Add the members' digests to a blend. A member that started later is not the blended one."""
    diagnostics = blend.get("diagnostics", {})
    if "predictions" in diagnostics:
        return diagnostics
    members = (folder.json(f"trials/{key}/record.json") for key in diagnostics.get("members", []))
    digests = [
        member.get("predictions_digest") if member and _started(member) <= _started(blend) else ""
        for member in members
    ]
    return diagnostics | {"predictions": digests}


def _costs(record: Json, is_network: bool) -> Json:
    measures = {
        "breakdown": "scores by label frequency and by views, and no t-SNE",
        "cost": "trainable parameters, FLOPs or memory peak of their own",
        "training_seconds": "parameter count, and their training time includes the prediction",
    }
    cost = record.get("cost", {})
    is_network = cost.get("trainable_parameters") is not None if cost else is_network
    return {
        "unmeasured": [what for field, what in measures.items() if field not in record],
        "cost": cost | {"is_network": is_network},
        "training_seconds": record.get("training_seconds", record["seconds"]),
    }


def _importance(importance: Json, folder: Folder) -> Json:
    records = (folder.json(f"trials/{key}/record.json") for key in importance["trials"])
    return importance | {"names_digest": next(records, {}).get("names_digest")}


def _started(record: Json) -> datetime:
    return datetime.fromisoformat(record["started"])


_FROM_1_TO_2: dict[str, Callable[[Json, Folder], Json]] = {
    "versions/*/runs.json": _runs,
    "versions/*/version.json": _definition,
    "trials/[!.]*/record.json": _record,
    "searches/*/[0-9]*.json": _unchanged,
    "importance/[!.]*.json": _importance,
    PLAN_FILE: _plan,
}

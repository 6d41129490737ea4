"""The folders that each release left with a user. Never regenerate them."""

import json
import shutil
from pathlib import Path

from orchestrator.records import migrate
from orchestrator.records.formats import Configuration
from orchestrator.records.store import Store

FIRST = Path(__file__).with_name("stored_format_1")
SECOND = Path(__file__).with_name("stored_second_release")
THIRD = Path(__file__).with_name("stored_third_release")
# Under these settings a released study has the folds and searches that it ran with.
AS_RELEASED = {"folds.split": "random", "search.per_fold": False}


def as_released(release):
    return {} if release is SECOND else AS_RELEASED  # that one had a search for each fold


def stored_lab(new_lab, release, name="study"):
    lab = new_lab()
    shutil.copytree(release, lab.folder, dirs_exist_ok=True)
    lab.out, lab.file = lab.folder / "stored", lab.folder / f"{name}.yaml"
    lab.store = Store(lab.out, name)
    return lab


def as_format_1(lab):
    """Rewrite the plan of a study with no search as the first release wrote it."""
    plan = json.loads((path := lab.store.folder / "outline.json").read_text())
    plan["format"], plan["arms"] = 1, plan.pop("configs")
    for arm in plan["arms"]:
        folds, origin = arm.pop("fold_plans"), arm.pop("origin")
        arm |= {"base": {}, "overrides": {}, "search": None, "folds": len(folds)} | origin
        arm |= {"params": folds[0]["params"], "keys": [fold["key"] for fold in folds]}
    for method in plan["methods"]:
        method.pop("roots", None)
    path.write_text(json.dumps(plan))


def flat_configuration(**fields):
    """A made-up configuration from format 1's fields, which are shorter to write."""
    return Configuration(**migrate._configuration(fields))

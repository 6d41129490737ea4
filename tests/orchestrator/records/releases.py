"""The folders that each release left with a user. Never regenerate them."""

import shutil
from pathlib import Path

from orchestrator.records.store import Store

FIRST = Path(__file__).with_name("stored_format_1")
SECOND = Path(__file__).with_name("stored_second_release")
THIRD = Path(__file__).with_name("stored_third_release")


def stored_lab(new_lab, release, name="study"):
    lab = new_lab()
    shutil.copytree(release, lab.folder, dirs_exist_ok=True)
    lab.out, lab.file = lab.folder / "stored", lab.folder / f"{name}.yaml"
    lab.store = Store(lab.out, name)
    return lab

"""The versions of a study's main method, as its folder holds them under versions/."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from pydantic import BaseModel, Field

from lmvcat.errors import InputError
from orchestrator.records.digests import digest
from orchestrator.records.formats import (
    FULL,
    Configuration,
    DatasetEntry,
    Dimension,
    MethodEntry,
    Params,
    Plan,
    Search,
    Stored,
)
from orchestrator.records.results import Results
from orchestrator.records.store import VERSIONS_FOLDER, Store

DEFINITION_FILE, RUNS_FILE = "version.json", "runs.json"


class Definition(Stored):
    """The main method as a run had it. It is written once."""

    method: MethodEntry
    params: Params  # as written
    params_from: str | None
    search: dict[str, Any] | None  # as written
    space: dict[str, Dimension]  # what its search ranged over; empty with none
    started: datetime

    @classmethod
    def of(cls, plan: Plan, started: datetime) -> Self:
        main = plan.main
        spaces = (s.space for s in plan.searches if (s.method, s.variant) == (main.label, FULL))
        return cls(
            method=main.model_copy(update={"version": None, "later_code": None}),
            params=plan.study.params,
            params_from=plan.study.params_from,
            search=plan.study.search,
            space=next(spaces, {}),
            started=started,
        )


class Place(BaseModel):
    """Where a version has run: one data set at one condition."""

    dataset: DatasetEntry
    params: Params  # the data set's own, as written
    seed: int
    config: Configuration
    searches: list[Search]

    @property
    def where(self) -> tuple[object, ...]:
        """Equal for places whose folds are drawn alike from the same data."""
        data = self.dataset
        how = data.split, data.kfold_count, data.fold_file_digest, data.test_rows_digest, data.masks
        return data.digest, self.config.condition.plain(), self.seed, *how, data.stratify


class Runs(Stored):
    """What later runs may add to or change."""

    note: str = ""
    previous: int | None = None  # the version that the study had before it last came to this one
    places: list[Place] = Field(default_factory=list)


@dataclass
class Version:
    number: int
    definition: Definition
    runs: Runs

    @property
    def name(self) -> str:
        return f"v{self.number}"

    @property
    def dataset_params(self) -> dict[str, Params]:
        return {place.dataset.name: place.params for place in self.runs.places}

    def add_places(self, plan: Plan, label: str) -> None:
        """Note the keys that the rows of this label have in the plan."""
        places = {place.where: place for place in self.runs.places}
        written = self.dataset_params | (
            dataset_params_of(plan) if label == plan.main.label else {}
        )
        searches = {search.id: search for search in plan.searches if search.method == label}
        for config in plan.configs:
            if (config.stage, config.method, config.variant) == ("final", label, FULL):
                new = Place(
                    dataset=plan.dataset(config.dataset),
                    params=written.get(config.dataset, {}),
                    seed=plan.seed,
                    config=config,
                    searches=[searches[id_] for id_ in config.searches],
                )
                old = places.get(new.where)
                # A run on fewer folds, or one that is still searching, takes nothing away.
                is_part = old and old.config.keys[: len(config.keys)] == config.keys
                if not (old and is_part and len(config.keys) < len(old.config.keys)):
                    places[new.where] = new
        self.runs.places = list(places.values())

    def write(self, store: Store) -> None:
        folder = f"{VERSIONS_FOLDER}/{self.name}"
        store.write_file(f"{folder}/{RUNS_FILE}", self.runs.model_dump_json().encode())
        if not (store.folder / folder / DEFINITION_FILE).exists():
            content = self.definition.model_dump_json(indent=1)
            store.write_file(f"{folder}/{DEFINITION_FILE}", content.encode())


def dataset_params_of(plan: Plan) -> dict[str, Params]:
    items = zip(plan.datasets, plan.study.datasets, strict=False)
    return {entry.name: item.get("params") or {} for entry, item in items}


def numbers_taken(store: Store) -> list[int]:
    """List the version numbers in use, also those of versions whose files are damaged."""
    names = store.version_folders()
    return sorted(int(name[1:]) for name in names if re.fullmatch(r"v[1-9]\d*", name))


def read_versions(store: Store) -> dict[int, Version]:
    """Read the study's versions, by number."""
    versions = {}
    for number in numbers_taken(store):
        folder = f"{VERSIONS_FOLDER}/v{number}"
        if definition := store.read_file(Definition, f"{folder}/{DEFINITION_FILE}"):
            runs = store.read_file(Runs, f"{folder}/{RUNS_FILE}") or Runs()
            versions[number] = Version(number, definition, runs)
    return versions


def count_versions_elsewhere(store: Store, plan: Plan, versions: dict[int, Version]) -> int:
    """Count the main method's other versions on this data, in other studies under this --out."""

    def identity(definition: Definition) -> str:
        method = definition.method
        settings = definition.model_dump(mode="json", include={"params", "space"})
        return digest([method.revision, method.source_digest, settings])

    data, found = {entry.digest for entry in plan.datasets}, set()
    for folder in store.out.glob(f"*/{VERSIONS_FOLDER}") if plan.main.source_digest else ():
        with suppress(InputError):  # it may be of a newer format
            for version in read_versions(Store(store.out, folder.parent.name)).values():
                is_on_data = any(place.dataset.digest in data for place in version.runs.places)
                if is_on_data and version.definition.method.name == plan.main.name:
                    found.add(identity(version.definition))
    here = [version.definition for version in versions.values()]
    return len(found - set(map(identity, [*here, Definition.of(plan, datetime.now(UTC))])))


def first_result(results: Results) -> datetime | None:
    """Return when the main method's first complete trial started, if it has one."""
    main = results.plan.main.label
    of_main = (r for trial, r in results.recorded if trial.group.method == main)
    return min((record.started for record in of_main if record.status == "complete"), default=None)


def version_named(name: str, versions: dict[int, Version]) -> Version:
    number = name.lower().removeprefix("v")
    if number.isdecimal() and int(number) in versions:
        return versions[int(number)]
    names = [version.name for version in versions.values()]
    known = " to ".join(dict.fromkeys([*names[:1], *names[-1:]])) or "none yet"
    raise InputError(
        f"The study has no version '{name}'. It has {known}: a version gets its number with its "
        "first result under this name and --out."
    )

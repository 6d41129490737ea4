"""Laying a study out as a supplement, and packing it.

Nothing about a single row goes in. Beside the report's curves, a row's scores give its labels
away. So can its fold and its mask, since those are drawn for each class or label.
"""

import io
import shutil
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from lmvcat.atomic import replacing
from lmvcat.errors import InputError
from lmvcat.methods.command.method import NAME as COMMAND
from lmvcat.yaml_text import to_yaml
from orchestrator.commands.as_run import code_files_as_run, folders_of, present_methods
from orchestrator.commands.export import installing
from orchestrator.commands.export.readme import readme
from orchestrator.commands.export.scrubbing import Scrubber, is_source
from orchestrator.commands.overrides import apply_report_edits, refuse_other_study
from orchestrator.records.formats import MethodEntry, Plan, Record
from orchestrator.records.history import History
from orchestrator.records.importance import importance_files
from orchestrator.records.origins import Outside
from orchestrator.records.results import Results
from orchestrator.records.store import (
    CODE_FOLDER,
    CURVES_FILE,
    EMBEDDING_FILE,
    RECORDED_FILE,
    VERSIONS_FOLDER,
    Store,
)
from orchestrator.records.versions import Version
from orchestrator.report import write_report
from orchestrator.report.bootstrap import RESAMPLES
from orchestrator.report.contents import files_for_labels, report_files
from orchestrator.report.overlap import overlap_files
from orchestrator.report.quoted import quoted_file
from orchestrator.report.settings import settings_of
from orchestrator.report.wording import listing, slugs
from orchestrator.study.code.command import FOLDER, LINE_FILE, CommandCode
from orchestrator.study.code.ledger import Ledger
from orchestrator.study.code.reads import ABSENT, WRITTEN, shown
from orchestrator.study.code.sources import is_inert
from orchestrator.study.overrides import baselines_with, command_keys
from orchestrator.study.values import listed
from orchestrator.terminal.display import Display

FEWEST_TESTED = 5  # rows or subjects in a fold. With fewer, its scores tell of each one's labels
_TRIAL_FILES = (CURVES_FILE, EMBEDDING_FILE)  # a t-SNE's points are tied to no row
_QUOTED = "quoted.csv"


def export(store: Store, study: str, overrides: Mapping[str, Any], to: Path) -> None:
    if to.suffix.lower() != ".zip" or to.is_dir():
        raise InputError(f"--to is {to}. Name a file that ends in .zip.")
    display, results = Display(), Results.load(store)
    refuse_other_study("export", results.plan, overrides)
    apply_report_edits(results, study, overrides, display.warn)
    if not results.complete:
        display.warn("The study is incomplete, and its report says so.")
    with replacing(to) as temporary, display.phase("writing the records and the report"):
        # It is laid out where the archive will be, so that the next export clears a killed one's.
        temporary.mkdir()
        _Supplement(results, study, temporary, display.say).write()
        paths = sorted(path for path in temporary.rglob("*") if path.is_file())
        files = {path.relative_to(temporary).as_posix(): path.read_bytes() for path in paths}
        shutil.rmtree(temporary)
        temporary.write_bytes(installing.zipped(files))
    display.say(f"Wrote {to}. Its README.md says how to rebuild the report and repeat the study.")


class _Supplement:
    def __init__(
        self, results: Results, study: str, root: Path, say: Callable[[str], None]
    ) -> None:
        self._results, self._study_name, self._root, self._say = results, study, root, say
        self._plan = results.plan.model_copy(deep=True)
        self._study = self._plan.study.root
        self._others = _others(results)
        self._scrubber = Scrubber([results, *self._others], folders_of(study))
        self._has_records = not _has_tiny_folds(results.plan)
        self._places: dict[str, str] = {}  # a path of the user's -> where the reader is to put it
        self._needs: list[str] = []  # what the reader needs besides the archive, in Markdown

    def write(self) -> None:
        self._study.pop("tracking", None)
        self._name_the_data()
        self._name_outside_scores()
        code = self._write_code()
        if quoted := quoted_file(self._results):
            self._write(_QUOTED, quoted.read_bytes())
            self._study["report"]["quoted"] = _QUOTED
        cleaned = self._scrubber.clean(deepcopy(self._study))
        self._write("study.yaml", to_yaml(cleaned).encode())
        if cleaned != self._study:
            self._say("study.yaml lacks a path or a password that a parameter or a command held.")
        if quoted:
            self._study["report"]["quoted"] = f"../../{_QUOTED}"  # from the study's folder
        self._write_records()
        wheel, content = installing.wheel()
        self._write(wheel, content)
        self._write(
            "requirements.txt", installing.requirements(self._results, code, wheel).encode()
        )
        needs = list(dict.fromkeys(self._needs))
        self._write("README.md", readme(self._results, needs, self._has_records).encode())

    def _name_the_data(self) -> None:
        """Point the study at data/, where the reader is to put the data and any fold file."""
        self._study["dataset"] = items = self._plan.study.datasets
        for item, entry in zip(items, self._plan.datasets, strict=True):
            if not entry.catalogue:
                entry.source = self._place(entry.source, Path(item["path"]).name)
                item |= {"path": entry.source, "name": entry.name}
            origin = "which is built in" if entry.catalogue else f"as `{entry.source}`"
            self._needs.append(
                f"The data set `{entry.name}`, {origin}: {entry.rows:,} rows, {entry.n_labels} "
                f"labels, and the hash {entry.digest} on the report's page."
            )
            if entry.fold_file:
                entry.fold_file = self._place(entry.fold_file, Path(entry.fold_file).name)
                self._needs.append(f"The folds of `{entry.name}`, as `{entry.fold_file}`.")
                section = item if item.get("folds") else self._study
                section["folds"]["file"] = entry.fold_file

    def _name_outside_scores(self) -> None:
        for index, config in enumerate(self._plan.configs):
            if isinstance(config.origin, Outside):
                parts = Path(config.origin.pattern).parts
                first = next((n for n, part in enumerate(parts) if "{" in part), -1)
                pattern = self._place(config.origin.pattern, "/".join(parts[first:]))
                baselines_with(self._study, "predictions")[config.method]["predictions"] = pattern
                self._plan.configs[index] = config.model_copy(update={"origin": Outside(pattern)})
                self._needs.append(f"The scores of `{config.method}`, as `{pattern}`.")

    def _place(self, path: str, name: str) -> str:
        is_taken = f"data/{name}" in self._places.values()
        folder = f"data/{len(self._places) + 1}" if is_taken else "data"
        return self._places.setdefault(path, f"{folder}/{name}")

    def _write_code(self) -> dict[str, bytes]:
        """Write the user's modules and the scripts' sources. Returns the modules."""
        store, methods = self._results.store, present_methods(self._plan)
        others = [entry for entry in methods if entry.name != COMMAND]
        modules = code_files_as_run(store, self._plan, self._study_name)
        files, names = dict(modules), slugs(entry.label for entry in methods)
        for entry in (entry for entry in methods if entry.name == COMMAND):
            files |= self._script_files(entry, f"commands/{names[entry.label]}")
        for entry in (entry for entry in others if entry.copy_digest):
            reads = Ledger(store, str(entry.copy_digest), None).reads
            read = [name for name in reads if reads[name] not in (ABSENT, WRITTEN)]
            if opened := [self._scrubber.clean(shown(name)) for name in read]:
                self._needs.append(f"What `{entry.label}` opens as it runs: {_quoted(opened)}.")
        changed = []
        for name, source in files.items():
            self._write(name, cleaned := self._scrubber.clean_source(source))
            if cleaned != source:
                changed.append(name)
        if changed:
            self._say(f"A folder of yours or a password is cut from {listing(changed)}.")
            self._needs.append(f"Your own folders and passwords in {_quoted(changed)}.")
        return modules

    def _script_files(self, entry: MethodEntry, place: str) -> dict[str, bytes]:
        code = CommandCode.of_copy(self._results.store.read_code(entry.copy_digest), entry.uses_gpu)
        sources = {name: text for name, text in code.folder.items() if is_source(name, text)}
        left_out = [name for name in code.folder if name not in sources and not is_inert(name)]
        program = next(part for part in code.arguments if part != "env" and "=" not in part)
        if program.removeprefix("./") not in sources:
            self._needs.append(
                f"The program `{PurePosixPath(program).name}` for `{entry.label}`, with the "
                "libraries that its script uses."
            )
        if left_out:
            self._say(
                f"{len(left_out):,} file(s) in the folder of {entry.label} may hold data, and are "
                "left out. The README names them."
            )
            self._needs.append(
                f"Those of these files that `{entry.label}` reads, under `{place}/`: "
                f"{_quoted(left_out)}."
            )
        code.folder = sources
        return code.moved(command_keys(self._study, entry.label), place)

    def _write_records(self) -> None:
        results, runs, repeat = self._results, self._root / "runs", self._root / "repeat"
        store = self._copy(results, self._plan, runs)
        for other in self._others:
            for out in (runs, repeat):
                self._copy(other, other.plan, out)
        # With the candidates that were proposed, a search repeats whatever its trials' timing.
        for name in ("searches", CODE_FOLDER, VERSIONS_FOLDER):
            if (store.folder / name).exists():
                shutil.copytree(store.folder / name, repeat / store.name / name)
        if self._has_records:
            summaries = _shuffled(files_for_labels(results)) | overlap_files(results)
            for name, content in (summaries | importance_files(results)).items():
                store.write_file(name, content)
            write_report(Results.load(store))
            (store.folder / "report.lock").unlink(missing_ok=True)
        else:
            shutil.rmtree(runs)
            files = report_files(results, figures=False)
            self._write(*next(file for file in files if file[0] == "summary.csv"))
            self._say(
                f"A fold tests fewer than {FEWEST_TESTED} rows or subjects, so its scores would "
                "give their labels away. The export has summary.csv, and no records or report."
            )
        for log in self._root.glob(f"*/*/{RECORDED_FILE}"):
            log.unlink()

    def _copy(self, results: Results, plan: Plan, out: Path) -> Store:
        """Copy the study's present records, and of its other versions the scores but no note."""
        source, store, scrubber = results.store, Store(out, results.store.name), self._scrubber
        content = plan.model_dump(mode="json")
        content["study"].pop("tracking", None)
        content["provenance"].pop("host", None)
        for method in content["methods"]:
            method.pop("roots", None)
        store.write_plan(Plan.model_validate(scrubber.clean(content)))
        candidates = dict(results.candidates)
        present = {record.key: record for _, record in results.recorded}
        earlier: dict[str, Record] = {}  # only to say how the versions compare
        history = History(source, results.plan)
        for version in history.versions.values():
            for stage in ("final", "search"):
                earlier |= {f.record.key: f.record for f in history.folds(version, stage).values()}
            searches = (search.id for place in version.runs.places for search in place.searches)
            candidates |= {id_: source.read_candidates(id_) for id_ in searches}
            version.definition.method.roots, version.runs.note = [], ""
            parts = scrubber.cleaned(version.definition), scrubber.cleaned(version.runs)
            Version(version.number, *parts).write(store)
        for candidate in (one for numbered in candidates.values() for one in numbered.values()):
            store.write_candidate(scrubber.cleaned(candidate))
        hides_tests = _has_tiny_folds(plan)
        for record in (earlier | present).values():
            if hides_tests and record.stage == "final":
                continue
            names = [n for n in record.files if n in _TRIAL_FILES and record.key in present]
            files = {name: (source.trial_folder(record.key) / name).read_bytes() for name in names}
            placeless = record.model_copy(update={"host": "", "process": 0})
            store.write_record(scrubber.cleaned(placeless), {}, files)
        digests = {d for m in plan.methods for d in (m.source_digest, m.copy_digest)}
        for digest in filter(None, digests | {entry.masks_digest for entry in plan.datasets}):
            for name, path in source.code_files(digest).items():
                text = path.read_bytes()
                if not name.startswith(FOLDER) or is_source(name, text):
                    clean = scrubber.clean_line if name == LINE_FILE else scrubber.clean_source
                    store.write_file(f"{CODE_FOLDER}/{digest}/{name}", clean(text))
        return store

    def _write(self, name: str, content: bytes) -> None:
        path = self._root / name
        if not path.resolve().is_relative_to(self._root.resolve()):
            raise InputError(f"'{name}' cannot name a file in the export. Rename it.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _has_tiny_folds(plan: Plan) -> bool:
    units_per_row = {d.name: (d.n_groups or d.rows) / d.rows for d in plan.datasets}
    return any(c.n_test * units_per_row[c.dataset] < FEWEST_TESTED for c in plan.finals)


def _shuffled(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Put the bootstrap's scores in one unknown order, which changes no test.

    Anyone can draw the resamples again, and solve scores in their order for each row's label.
    """
    order, shuffled = np.random.default_rng().permutation(RESAMPLES), dict(files)
    for name in (name for name in files if name.startswith("resampled/")):
        scores = np.load(io.BytesIO(files[name]))
        if scores.shape == order.shape:
            np.save(buffer := io.BytesIO(), scores[order])
            shuffled[name] = buffer.getvalue()
    return shuffled


def _quoted(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _others(results: Results) -> list[Results]:
    """Load the studies that it includes, and those that its parameters come from."""
    out, found = results.store.out, {}
    for name in listed(settings_of(results.plan).include or []):
        found[name] = Results.load(Store(out, name))
    source, seen = results.plan.study.params_from, {results.store.name}
    while source and source not in seen and (out / source).is_dir():
        seen.add(source)
        found[source] = Results.load(Store(out, source))
        source = found[source].plan.study.params_from
    return list(found.values())

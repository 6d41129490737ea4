"""`lmvcat-sweep export`: a study as a paper's supplement, with no data, path or host."""

import csv
import io
import shutil
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from lmvcat.atomic import replacing
from lmvcat.data.fold_file import community_name, read_fold_file, write_fold_file
from lmvcat.errors import InputError
from lmvcat.methods.command.method import NAME as COMMAND
from lmvcat.spreadsheet import as_text
from lmvcat.yaml_text import to_yaml
from orchestrator.commands.as_run import (
    code_files_as_run,
    masks_as_run,
    present_methods,
    require_same_folds,
    source_as_run,
)
from orchestrator.commands.export_notes import readme, versions
from orchestrator.commands.report_edits import apply_report_edits
from orchestrator.commands.scrubbing import Scrubber
from orchestrator.commands.unused import refuse_other_study
from orchestrator.records.formats import Configuration, DatasetEntry, Plan, Record
from orchestrator.records.history import History
from orchestrator.records.importance import importance_files
from orchestrator.records.labels import UNREADABLE
from orchestrator.records.origins import Outside
from orchestrator.records.predictions import read_scores
from orchestrator.records.results import Results
from orchestrator.records.store import (
    CODE_FOLDER,
    CURVES_FILE,
    EMBEDDING_FILE,
    PREDICTIONS_FILE,
    RECORDED_FILE,
    VALIDATION_FILE,
    VERSIONS_FOLDER,
    Store,
)
from orchestrator.records.versions import Version
from orchestrator.report import write_report
from orchestrator.report.contents import files_for_labels
from orchestrator.report.quoted import quoted_file
from orchestrator.report.settings import settings_of
from orchestrator.report.wording import slugs
from orchestrator.study.code.command import CommandCode
from orchestrator.study.outside import filled
from orchestrator.study.overrides import baselines_with, command_keys
from orchestrator.study.sources import Source
from orchestrator.study.values import listed
from orchestrator.terminal.display import Display

# Not a model, which may hold training rows, and not a log, which is full of paths.
_TRIAL_FILES = (CURVES_FILE, PREDICTIONS_FILE, VALIDATION_FILE, EMBEDDING_FILE)
_QUOTED = "quoted.csv"


def export(store: Store, study: str, overrides: Mapping[str, Any], to: Path) -> None:
    if to.suffix.lower() != ".zip" or to.is_dir():
        raise InputError(f"--to is {to}. Name a file that ends in .zip.")
    display, results = Display(), Results.load(store)
    refuse_other_study("export", results.plan, overrides)
    apply_report_edits(results, study, overrides, display.warn)
    if not results.complete:
        display.warn("The study is incomplete, and its report says so.")
    with replacing(to) as temporary:
        # It is laid out where the archive will be, so that the next export clears a killed one's.
        temporary.mkdir()
        supplement = _Supplement(results, temporary, display.warn)
        for entry in results.plan.datasets:
            with display.phase(f"writing the folds of {entry.name}"):
                source = source_as_run(results.plan, entry, study, overrides)
                source.masks = masks_as_run(store, entry)
                require_same_folds(results.plan, entry, source)
                supplement.add_dataset(entry, source)
        with display.phase("writing the records and the report"):
            supplement.finish(study)
            archive = _zipped(temporary)
            shutil.rmtree(temporary)
            temporary.write_bytes(archive)
    display.say(f"Wrote {to}. Its README.md says how to rebuild the report and repeat the study.")


class _Supplement:
    def __init__(self, results: Results, root: Path, warn: Callable[[str], None]) -> None:
        self.root, self._results, self._warn = root, results, warn
        self._plan = results.plan.model_copy(deep=True)
        self._study = self._plan.study.root
        self._study.pop("tracking", None)
        self._items = self._plan.study.datasets
        self._slugs = slugs(e.name for e in self._plan.datasets)
        self._method_slugs = slugs(method.label for method in self._plan.methods)

    def add_dataset(self, entry: DatasetEntry, source: Source) -> None:
        assert source.maker
        index = self._results.plan.datasets.index(entry)
        item, own, slug = self._items[index], self._plan.datasets[index], self._slugs[entry.name]
        if not entry.catalogue:
            name = Path(source.spec.path).name
            is_taken = any(other.source == f"data/{name}" for other in self._plan.datasets)
            own.source = f"data/{slug}/{name}" if is_taken else f"data/{name}"
            item |= {"path": own.source, "name": entry.name} | source.spec.options()
        (folder := self.root / "folds").mkdir(exist_ok=True)
        if entry.fold_file:
            condition, layouts = read_fold_file(
                Path(entry.fold_file), source.maker.data, source.count
            )
            own.fold_file = f"folds/{community_name(slug, condition)}"
            item["folds"] = {"file": own.fold_file, "count": source.folds}
            write_fold_file(self.root / own.fold_file, condition, layouts)
        else:
            for condition in source.conditions:
                layouts = [source.layout(condition, fold) for fold in range(source.folds)]
                write_fold_file(folder / community_name(slug, condition), condition, layouts)
        for place, config in enumerate(self._plan.configs):
            if isinstance(config.origin, Outside) and config.dataset == entry.name:
                origin = Outside(self._add_predictions(config, source.data.label_names))
                self._plan.configs[place] = config.model_copy(update={"origin": origin})

    def _add_predictions(self, config: Configuration, label_names: list[str]) -> str:
        """From the records, since the user's own files may have further columns."""
        conditions = [c.condition for c in self._plan.configs if c.method == config.method]
        varied = [k for k in vars(config.condition) if len({c.value(k) for c in conditions}) > 1]
        fields = "".join(f"-{{{name}}}" for name in ("dataset", *varied, "fold"))
        pattern = f"predictions/{self._method_slugs[config.method]}{fields}.csv"
        baselines_with(self._study, "predictions")[config.method]["predictions"] = pattern
        for fold, key in enumerate(config.keys):
            try:
                scores, rows = read_scores(self._results.store, key, PREDICTIONS_FILE)
            except UNREADABLE:
                self._warn(f"The predictions of {config.method} for fold {fold} are not stored.")
                continue
            writer = csv.writer(text := io.StringIO())
            writer.writerow(["row", *map(as_text, label_names)])
            writer.writerows(
                [row + 1, *own] for row, own in zip(rows, scores.tolist(), strict=True)
            )
            name = filled(pattern, config.dataset, config.condition, fold)
            self._write(name, text.getvalue().encode())
        return pattern

    def finish(self, study: str) -> None:
        results, plan = self._results, self._plan
        self._study["dataset"] = self._items
        if isinstance(folds := self._study.get("folds"), dict) and folds.get("file"):
            del self._study["folds"]  # each data set that uses this file now names it
        if quoted := quoted_file(results):
            self._write(_QUOTED, quoted.read_bytes())
            self._study["report"]["quoted"] = _QUOTED
        files = code_files_as_run(results.store, results.plan, study)
        for entry in present_methods(plan):
            if entry.name == COMMAND:
                code = CommandCode.of_copy(
                    results.store.read_code(entry.copy_digest), entry.uses_gpu
                )
                place = f"commands/{self._method_slugs[entry.label]}"
                files |= code.moved(command_keys(self._study, entry.label), place)
        others = _others(results)
        scrubber = Scrubber([results, *others])
        self._write("study.yaml", to_yaml(scrubber.clean(deepcopy(self._study))).encode())
        if scrubber.clean(self._study) != self._study:
            self._warn(
                "A parameter or a command held a path or a password, which study.yaml lacks."
            )
        if quoted:
            self._study["report"]["quoted"] = f"../../{_QUOTED}"  # from the study's folder
        for name, source in files.items():
            self._write(name, source)
            if scrubber.clean(text := source.decode(errors="replace")) != text:
                self._warn(f"{name} may hold a path, a host or a password. It goes in unchanged.")
        store = _copy(results, plan, self.root / "runs", scrubber)
        for other in others:
            for out in ("runs", "repeat"):
                _copy(other, other.plan, self.root / out, scrubber)
        # With the candidates that were proposed, a search repeats whatever its trials' timing.
        for folder in (
            own
            for name in ("searches", CODE_FOLDER, VERSIONS_FOLDER)
            if (own := store.folder / name).exists()
        ):
            shutil.copytree(folder, self.root / "repeat" / store.name / folder.name)
        for name, content in (files_for_labels(results) | importance_files(results)).items():
            store.write_file(name, content)
        write_report(Results.load(store))
        (store.folder / "report.lock").unlink(missing_ok=True)
        for log in self.root.glob(f"*/*/{RECORDED_FILE}"):
            log.unlink()
        self._write("requirements.txt", versions(results).encode())
        self._write("README.md", readme(plan).encode())

    def _write(self, name: str, content: bytes) -> None:
        path = self.root / name
        if not path.resolve().is_relative_to(self.root.resolve()):
            raise InputError(f"'{name}' cannot name a file in the export. Rename its data set.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _others(results: Results) -> list[Results]:
    """The studies that it includes, and those that its parameters come from."""
    out, found = results.store.out, {}
    for name in listed(settings_of(results.plan).include or []):
        found[name] = Results.load(Store(out, name))
    source, seen = results.plan.study.params_from, {results.store.name}
    while source and source not in seen and (out / source).is_dir():
        seen.add(source)
        found[source] = Results.load(Store(out, source))
        source = found[source].plan.study.params_from
    return list(found.values())


def _copy(results: Results, plan: Plan, out: Path, scrubber: Scrubber) -> Store:
    """The records that the study now has. Of other versions it gets the scores, but no note."""
    source, store = results.store, Store(out, results.store.name)
    content = plan.model_dump(mode="json")
    content["study"].pop("tracking", None)
    content["provenance"].pop("host", None)
    for method in content["methods"]:
        method.pop("roots", None)
    store.write_plan(Plan.model_validate(scrubber.clean(content)))
    candidates = dict(results.candidates)
    own = {record.key: record for _, record in results.recorded}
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
    for candidate in (candidate for some in candidates.values() for candidate in some.values()):
        store.write_candidate(scrubber.cleaned(candidate))
    for record in (earlier | own).values():
        names = [name for name in record.files if name in _TRIAL_FILES and record.key in own]
        files = {name: (source.trial_folder(record.key) / name).read_bytes() for name in names}
        placeless = record.model_copy(update={"host": "", "process": 0})
        store.write_record(scrubber.cleaned(placeless), {}, files)
    digests = {d for m in plan.methods for d in (m.source_digest, m.copy_digest)}
    digests |= {d.masks_digest for d in plan.datasets}
    for name in (f"{CODE_FOLDER}/{digest}" for digest in digests if digest):
        if (source.folder / name).is_dir():
            compiled = shutil.ignore_patterns("__pycache__")
            shutil.copytree(source.folder / name, store.folder / name, ignore=compiled)
    return store


def _zipped(root: Path) -> bytes:
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path in sorted(path for path in root.rglob("*") if path.is_file()):
            member = ZipInfo(path.relative_to(root).as_posix())
            member.external_attr = 0o100644 << 16
            archive.writestr(member, path.read_bytes(), ZIP_DEFLATED)
    return buffer.getvalue()

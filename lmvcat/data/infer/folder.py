"""A folder's files, or a workbook's sheets: which hold the data, its parts and its masks."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from lmvcat.data.formats.libsvm import SparseRows
from lmvcat.data.formats.table import Table
from lmvcat.data.infer import roles, splits
from lmvcat.data.infer.columns import apply_column_options, find_id, has_fractions
from lmvcat.data.infer.conversions import from_sparse_rows
from lmvcat.data.infer.members import File, from_files, is_label_file, named_files, row_counts
from lmvcat.data.infer.names import items_of, plain, words
from lmvcat.data.infer.sheets import describes_columns, with_sheets
from lmvcat.data.infer.transposing import with_samples_in_rows
from lmvcat.data.infer.variables import is_fold_file, take_mask
from lmvcat.data.reading import (
    NO_FEATURES,
    Ambiguity,
    Choice,
    Parts,
    Request,
    RowMismatch,
    about,
    commas,
    natural_order,
)
from lmvcat.errors import InputError

# What a file may be called that has numbers for each row, and yet is no view.
_NO_VIEW = {
    "list",
    "pred",
    "preds",
    "predictions",
    "scores",
    "results",
    "output",
    "split",
    "splits",
}
_NO_VIEW |= roles.NO_DATA


def from_folder(files: list[File], request: Request) -> Parts:
    files, request = _without_ignored(files, request)
    options = request.options
    masks, request = _find_masks(files, request)
    files = [file for file in files if file not in masks.values()]
    files, request = with_samples_in_rows(files, request)
    files, request = with_sheets(files, request)
    lists = [file for file in files if splits.is_index_list(file.stem)] if len(files) > 1 else []
    asked = [*named_files(options.views, files), *named_files(options.labels, files)]
    stated = [] if isinstance(options.views, dict) else items_of(options.views, [])
    views = [*request.wanted, *stated]
    asked += [f for f in files if f.kind == "sheet" or _without_part(f.stem) in views]
    files = [file for file in files if file not in lists or file in asked]
    if len(files) > 1:
        files = [file for file in files if file in asked or _may_hold_data(file, request)]
        if options.views is None:
            files = [f for f in files if f in asked or not describes_columns(f, files, request)]
            files = _without_side_files(files, asked, request)
    if not files:
        raise InputError(NO_FEATURES)
    whole, marked = _by_part(files, request)
    whole = _alike(whole, marked, request)
    if marked:
        parts = _from_parts(whole, marked, request)
    else:
        parts = from_files(_belonging(whole, asked, request), request)
    if lists and parts.test_rows is None:
        vectors = {file.stem: _vector(file) for file in lists}
        if (rows := splits.listed_test_rows(vectors, len(parts), request)) is not None:
            parts.test_rows, lists = rows, []
    if lists:
        request.warnings.append(f"Left out: {commas(file.name for file in lists)}.")
    return _with_masks(masks, parts, request)


def _without_ignored(files: list[File], request: Request) -> tuple[list[File], Request]:
    """Drop the files that the option ignore names, and drop their names from that option."""
    items = items_of(request.options.ignore, [file.name for file in files])
    ignored = named_files(items, files)
    if len(files) < 2 or not ignored:
        return files, request
    rest = [item for item in items if "*" in str(item) or not named_files([item], files)]
    kept = [file for file in files if file not in ignored]
    rest = [item for item in rest if len(kept) > 1 or "*" not in str(item)]
    return kept, request.with_options(ignore=rest)


def _without_part(stem: str) -> str:
    return (splits.part_of_file(stem) or ("", stem))[1]


def _may_hold_data(file: File, request: Request) -> bool:
    content, said = file.content, set(words(file.stem))
    is_text = False
    if isinstance(content, Table) and not content.categories:
        is_text = all(map(content.is_text, range(len(content.names))))
    is_names = any(word.endswith(("name", "names")) for word in said)
    if isinstance(content, dict) and is_fold_file(content):
        reason = "it holds folds"
    elif is_text and (is_names or "dictionary" in said):
        reason = "it lists names"
    elif is_label_file(file):
        return True
    elif file.kind == "prose" or (
        file.kind == "loose" and is_text and not request.options.categorical
    ):
        reason = "it is no table of numbers"
    else:
        return True
    request.notes.append(f"{file.name} is left out, since {reason}.")
    return False


def _without_side_files(files: list[File], asked: list[File], request: Request) -> list[File]:
    """Leave out files such as `folds.txt` if their content agrees with their name, or else ask."""
    unnamed = [file for file in files if file not in asked and not is_label_file(file)]
    odd = [f for f in unnamed if f.kind == "loose" and _NO_VIEW.intersection(words(f.stem))]
    counts = {count for file in files if file not in odd for count in row_counts(file)} - {1}
    doubtful = [file for file in odd if _could_be_view(file, counts, request)]
    if left_out := [file for file in odd if file not in doubtful]:
        request.notes.append(
            f"Neither named nor shaped like a view: {commas(f.name for f in left_out)}."
        )
    if not doubtful:
        return [file for file in files if file not in left_out]
    whole, marked = _by_part([f for f in unnamed if f not in left_out], request.scratch())
    views = [*(file.name for file in whole), *(file.stem for file in marked.get("train", ()))]
    names = [file.name for file in doubtful]
    masks = [{key: n} for n in names if "mask" in n.lower() for key in ("view_mask", "label_mask")]
    choices: list[Choice] = [*masks, {"views": ",".join(views)}, {"ignore": names}]
    raise Ambiguity(f"{commas(names)} may be a view, or not.", choices, must_ask=True)


def _could_be_view(file: File, row_counts_of_others: set[int], request: Request) -> bool:
    """Whether it may join the other files, and is more than one column of whole numbers."""
    if isinstance(file.content, Table):
        table = file.content.without_blank_rows()
        if len(table.names) == 1 and not has_fractions(table, 0):
            return False
        if find_id(table, request.with_options(id_column=None), [0]) is not None:
            return True
    vector = _vector(file)
    if roles.is_vector(vector) and roles.is_whole(vector):
        return False
    return not row_counts_of_others.isdisjoint(row_counts(file))


def _vector(file: File) -> Any:
    if isinstance(file.content, dict) and len(file.content) == 1:
        return next(iter(file.content.values()))
    if isinstance(file.content, Table) and len(file.content.names) == 1:
        with about(file.name):
            return file.content.without_blank_rows().numbers(0)
    return None


def _by_part(files: list[File], request: Request) -> tuple[list[File], dict[str, list[File]]]:
    """Return the files that have all rows, and those of each part, with stems that name no part."""
    marked: dict[str, list[File]] = defaultdict(list)
    unmarked = []
    for file in files:
        if found := splits.part_of_file(file.stem):
            marked[found[0]].append(replace(file, stem=found[1], full_stem=file.stem))
        else:
            unmarked.append(file)
    held_out = {f.stem.lower() for part in marked if part != "train" for f in marked[part]}
    if "train" not in marked and held_out and held_out == {f.stem.lower() for f in unmarked}:
        marked["train"], unmarked = unmarked, []
    trained = {file.stem.lower() for file in marked.get("train", ())}
    if not trained & held_out:
        return files, {}
    copies = [file for file in unmarked if file.stem.lower() in trained]
    if copies:
        request.notes.append(f"{commas(f.name for f in copies)}: left out; the parts are read.")
    whole = [file for file in unmarked if file not in copies]
    for members in marked.values():  # blood_test.csv is no part of anything
        whole += [replace(f, stem=f.full_stem) for f in members if f.stem.lower() not in trained]
        members[:] = [file for file in members if file.stem.lower() in trained]
        members.sort(key=lambda file: natural_order(file.stem))
    return whole, {part: marked[part] for part in splits.PARTS if marked.get(part)}


def _alike(whole: list[File], marked: dict[str, list[File]], request: Request) -> list[File]:
    """Give the parts of each view the same categories, or the same LIBSVM indices."""
    groups: dict[object, list[File]] = defaultdict(list)
    whole = list(whole)
    for members in (whole, *marked.values()):
        for index, file in enumerate(members):
            content = file.content.copy() if isinstance(file.content, Table) else file.content
            members[index] = replace(file, content=content)
            groups[file.name if members is whole else file.stem.lower()].append(members[index])
    for group in groups.values():
        if sparse := [(f, f.content) for f in group if isinstance(f.content, SparseRows)]:
            read = from_sparse_rows([rows for _, rows in sparse], group[0].stem, request)
            for (file, _), parts in zip(sparse, read, strict=True):
                file.content = parts
        if len(group) > 1:
            _share_categories([f.content for f in group if isinstance(f.content, Table)], request)
    return whole


def _share_categories(tables: list[Table], request: Request) -> None:
    values: dict[object, dict[str, None]] = defaultdict(dict)
    for table in tables:
        apply_column_options(table, request, strict=False)
        for column, categories in table.categories.items():
            values[table.names[column] or column] |= dict.fromkeys(categories)
    for table in tables:
        for column in table.categories:
            shared = list(values[table.names[column] or column])
            if not table.is_arff:
                shared.sort(key=natural_order)
            table.categories[column] = shared


def _from_parts(whole: list[File], marked: dict[str, list[File]], request: Request) -> Parts:
    parts: dict[str, Parts] = {}
    asks_whole = bool(named_files(request.options.labels, whole))
    later = request.with_options(labels=None) if asks_whole else request
    for name, members in marked.items():
        asked = later
        labels = named_files(request.options.labels, marked["train"])
        if labels:  # under the name that all parts share
            has = named_files(labels[0].stem, members)
            asked = later.with_options(labels=labels[0].stem if has else None)
        with about(f"The {name} part"):
            parts[name] = from_files(members, asked, needs_labels=not parts and not whole)
        later = replace(later, wanted=request.wanted or parts["train"].features)
    is_unmarked = not any(file.full_stem for file in marked["train"])
    if is_unmarked and all(
        splits.rows_within(parts["train"], p) is not None for p in parts.values()
    ):
        data = parts["train"]
        data.test_rows = splits.rows_within(data, parts["test"]) if "test" in parts else None
        request.notes.append("The rows of the other parts are among those of the whole.")
    else:
        data = splits.stacked(parts, request)
    if not whole:
        return data
    stem = marked["train"][0].stem if data.views else "labels"
    joined = File(commas(file.name for file in marked["train"]), stem, "whole", data)
    return from_files(sorted([*whole, joined], key=lambda f: natural_order(f.stem)), request)


def _belonging(files: list[File], asked: list[File], request: Request) -> list[File]:
    """Leave out the files that do not fit, where the tables, or one file, are a data set."""
    tables = [file for file in files if file.kind == "table"]
    core = tables if len(tables) > 1 else [file for file in files if file.kind != "loose"]
    is_one_view = len(core) == 1 and not is_label_file(core[0])
    if len(core) == len(files) or not (len(tables) > 1 or is_one_view):
        return files
    names = {file.name for file in asked}
    core = [file for file in files if file in core or file.name in names]
    try:
        known = from_files(core, request.scratch())
    except InputError:
        return files
    if named_files(request.options.views, files):
        return core if known.labels is not None else files
    is_complete = len(core) == 1 and len(known.views) > 1 and known.labels is not None
    kept = list(core)
    for file in (file for file in files if file not in core):
        reason = f"{core[0].name} has views and labels." if is_complete else None
        reason = reason or _misfit(file, core, known, request)
        if reason:
            request.warnings.append(f"{file.name} is left out. {reason}")
        else:
            kept.append(file)
    return [file for file in files if file in kept]


def _misfit(file: File, core: list[File], known: Parts, request: Request) -> str | None:
    try:
        together = from_files([*core, file], request.scratch())
    except InputError as error:
        is_second = is_label_file(file) and known.labels is not None
        # A fault within a table is no reason to leave it out.
        is_fault = isinstance(file.content, Table) and not isinstance(error, RowMismatch)
        return None if (is_fault or isinstance(error, Ambiguity)) and not is_second else str(error)
    first = roles.dense(known.views[0][:, :1]) if known.views else np.empty((0, 1))
    added = together.views[len(known.views) :] if len(core) > 1 else together.views[1:]
    if len(first) == len(together) and len(np.unique(first)) > 2:
        for view in added:
            if np.isclose(roles.dense(view), first, equal_nan=True).all(axis=0).any():
                return "It repeats the features of the other files."
    return None


def _find_masks(files: list[File], request: Request) -> tuple[dict[str, File], Request]:
    """Return each mask's file, by option or by its name, and the request without those options."""
    found = {}
    views = named_files(request.options.views, files)
    for option in ("view_mask", "label_mask") if len(files) > 1 else ():
        if asked := getattr(request.options, option):
            named = named_files(asked, files)
        else:
            named = [f for f in files if plain(f.stem) == plain(option) and f not in views]
        if named:
            found[option] = named[0]
    return found, request.with_options(**dict.fromkeys(found))


def _with_masks(masks: dict[str, File], parts: Parts, request: Request) -> Parts:
    for option, file in masks.items():
        is_for_views = option == "view_mask"
        target = parts.present() if is_for_views else getattr(parts.labels, "values", None)
        if target is None:
            continue
        if target.ndim == 1:
            raise InputError(
                f"{file.name} cannot mask labels that are text. Write ? for an unknown one, and "
                f"add the option ignore={file.name}."
            )
        with about(file.name):
            spare = {file.name: _mask_matrix(file, parts)}
        stated = request.with_options(**{option: file.name})
        mask = take_mask(spare, option, target.shape, request.options.samples_in, stated)
        if is_for_views:
            parts = replace(parts, view_mask=target & mask)
        elif parts.labels:
            labels = replace(parts.labels, values=np.where(mask, target, np.nan))
            parts = replace(parts, labels=labels)
        order = f" Its columns are the views {parts.view_names}." if is_for_views else ""
        request.notes.append(f"{file.name} is the {option}, in which 1 is present.{order}")
        request.applicable.add(option)
    return parts


def _mask_matrix(file: File, parts: Parts) -> Any:
    content = file.read()
    if parts.row_ids and parts.row_ids != [str(row) for row in range(len(parts))]:
        raise InputError(
            "A mask goes by position, but the other files are joined on ids. Leave it out with "
            "the option ignore, or join them by position with id_column=false."
        )
    if isinstance(content, dict) and len(content) == 1:
        return next(iter(content.values()))
    if not isinstance(content, Table):
        raise InputError("A mask's file holds one matrix. Save it so, or add the option ignore.")
    table = content.without_blank_rows()
    columns = list(range(len(table.names)))
    if sorted(table.names) == sorted(parts.view_names or ()):
        columns = [table.names.index(name) for name in parts.view_names or ()]
    return np.column_stack([table.numbers(column) for column in columns])

"""Files that describe the same rows, in any mix of formats: each a view, or the labels."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal

from lmvcat.data.formats.libsvm import SparseRows
from lmvcat.data.formats.table import Table
from lmvcat.data.infer import groups, roles
from lmvcat.data.infer.conversions import as_table
from lmvcat.data.infer.header import (
    LONGEST_CHANCE_COUNT,
    counts_past_two,
    header_stands_out,
    longest_count,
    with_numbered_header,
)
from lmvcat.data.infer.joined import join
from lmvcat.data.infer.names import items_of, matches, means_labels, mentions_labels, words
from lmvcat.data.infer.one_table import from_table
from lmvcat.data.infer.row_matching import Member
from lmvcat.data.infer.splits import part_of_variable
from lmvcat.data.infer.variables import FolderContext, cut_into_views, from_variables
from lmvcat.data.reading import Ambiguity, Parts, Request, about, commas
from lmvcat.errors import InputError

Content = Table | roles.Variables | SparseRows | Parts | InputError


@dataclass(eq=False)
class File:
    name: str
    stem: str
    kind: Literal["table", "whole", "loose", "prose", "sheet"]
    """A table, a file that often is a data set, one that may be no data at all, text that is no
    table, or a sheet of samples, which is no view."""
    content: Content
    """An error is raised only if the file turns out to be needed."""
    full_stem: str = ""
    """With the name of its part, if `stem` lost that."""

    def read(self) -> Content:
        """Return its content, or raise the error that opening it gave."""
        if isinstance(self.content, InputError):
            raise InputError(str(self.content))
        return self.content

    def inner_names(self) -> list[str]:
        """Return the names of its columns or variables."""
        if isinstance(self.content, Table):
            return self.content.names
        return [*self.content] if isinstance(self.content, dict) else []


def named_files(selection: object, files: list[File]) -> list[File]:
    """Find the files that an option names, by name, stem or pattern. Other items name columns."""
    names = [file.name for file in files]
    if isinstance(selection, dict):
        selection = list(selection.values())
    found: list[File] = []
    for item in items_of(selection, names) if isinstance(selection, str | list) else ():
        text = item.lower() if isinstance(item, str) else ""  # a number is a column
        exact = [f for f in files if text and text in map(str.lower, (f.name, f.stem, f.full_stem))]
        found += exact if exact or "*" not in text else [files[i] for i in matches(item, names)]
    return found


def is_label_file(file: File) -> bool:
    said = set(words(file.stem))
    if isinstance(file.content, Parts) and not file.content.views:
        return True
    if isinstance(file.content, dict):
        names = [name for name in file.content if roles.holds_data(name, file.content)]
        if names and all(mentions_labels(roles.short_name(name)) for name in names):
            return True
        if any(map(mentions_labels, names)):  # with views beside them
            return False
    is_labels = mentions_labels(file.stem) or bool(said & {"annot", "annotation", "annotations"})
    return is_labels and not said & {"name", "names", "mask"}


def from_files(files: list[File], request: Request, *, needs_labels: bool = True) -> Parts:
    _check_short_headers(files, request)
    files = _with_headers(files, request)
    first, options = files[0], request.options
    is_one_of_several = bool(first.name) and first.stem in request.wanted
    is_named = first.name in map(str, items_of(options.views, []))  # type: ignore[arg-type]
    is_labels = not needs_labels and is_label_file(first)
    if len(files) == 1 and not (is_one_of_several or is_named or is_labels):
        if not first.name:
            return _alone(first, request, needs_labels)
        request.notes.append(f"Read from {first.name}.")
        with about(first.name):
            return _alone(first, request, needs_labels)
    roles_of = _roles(files, request)
    context = _folder_context([file for file, _ in roles_of])
    members = []
    for file, view_name in roles_of:
        with about(file.name):
            members.append(_member(file, view_name, context, request))
    _warn_of_unused_columns([file for file, _ in roles_of], request)
    return join(members, request, needs_labels=needs_labels)


def _alone(file: File, request: Request, needs_labels: bool) -> Parts:
    content = file.read()
    if isinstance(content, Table):
        return from_table(content.copy(), request, needs_labels=needs_labels)
    if isinstance(content, dict):
        if (table := as_table(content, request)) is not None:
            return from_table(table, request, needs_labels=needs_labels)
        if list(content) != [""]:
            return from_variables(content, request, FolderContext(needs_labels))
        parts = from_variables({"X": content[""]}, request, FolderContext(needs_labels))
        return replace(parts, view_names=[file.stem]) if parts.view_names == ["X"] else parts
    assert isinstance(content, Parts)
    parts = replace(content)
    if request.options.views is not None:
        cut_into_views(parts, request)
    return parts


def _roles(files: list[File], request: Request) -> list[tuple[File, str | None]]:
    """Return the files to read, each with its view's name, or None for the labels."""
    options = request.options
    sheets = [file for file in files if file.kind == "sheet"]
    files = [file for file in files if file not in sheets]
    views = _named_views(files, request)
    others = [file for file in files if file not in views.values()]
    if options.labels:
        label_files = named_files(options.labels, files)
    else:
        label_files = [f for f in others if is_label_file(f) and f.stem not in request.wanted]
        label_files = [file for file in label_files if means_labels(file.stem)] or label_files
    if len(label_files) > 1 and options.labels is not False:
        names = [file.name for file in label_files]
        raise Ambiguity(
            f"The labels may be in {commas(names)}.",
            [{"labels": name, "ignore": [n for n in names if n != name]} for name in names],
        )
    others = [file for file in others if file not in label_files]
    if options.views is not None and others:
        request.notes.append(f"Files in no view: {commas(file.name for file in others)}.")
    for file in others if options.views is None else ():
        if file.stem in views:
            names = [views[file.stem].name, file.name]
            raise Ambiguity(
                f"{' and '.join(names)} may be the same view.",
                [{"ignore": [name]} for name in reversed(names)],
            )
        views[file.stem] = file
    named: list[tuple[File, str | None]] = [(file, name) for name, file in views.items()]
    label_files = [] if options.labels is False else label_files
    return named + [(file, None) for file in (*label_files, *sheets)]


def _named_views(files: list[File], request: Request) -> dict[str, File]:
    option, names = request.options.views, [file.name for file in files]
    items = option.values() if isinstance(option, dict) else items_of(option, names)
    views: dict[str, File] = {}
    for index, item in enumerate(items):
        found = named_files(str(item), files)
        if not found or (isinstance(option, dict) and len(found) > 1):
            raise InputError(
                f"In a folder the option views names one file for each view, and '{item}' does "
                f"not. The files are {commas(names)}."
            )
        views |= {list(option)[index] if isinstance(option, dict) else f.stem: f for f in found}
    return views


def _member(file: File, view_name: str | None, context: FolderContext, request: Request) -> Member:
    content, options = file.read(), request.options
    if isinstance(content, Table):
        return Member(file.name, content.copy(), view_name, is_sheet=file.kind == "sheet")
    if isinstance(content, dict):
        data = [name for name in content if roles.holds_data(name, content)]
        only = data[0] if len(data) == 1 else next(iter(content)) if len(content) == 1 else None
        if only is not None:  # the file's role holds, whatever its variable is called
            role = "X" if view_name else "labels"
            content = {role if name == only else name: value for name, value in content.items()}
        for_file = {key: _among(getattr(options, key), content) for key in _NAMING_VARIABLES}
        if options.groups and groups.named(options.groups, [*content]) is None:
            for_file["groups"] = None
        scratch = replace(request.with_options(views=None, **for_file), notes=[])
        parts = from_variables(content, scratch, replace(context, has_views=bool(view_name)))
        told = [note for note in scratch.notes if only is None or " read from " not in note]
        request.notes += [f"{file.name}: {note}" for note in told]
        return Member.of(file.name, parts, view_name)
    assert isinstance(content, Parts)
    return Member.of(file.name, content, view_name)


_NAMING_VARIABLES = ("labels", "ignore", "view_mask", "label_mask")


def _among(option: Any, variables: roles.Variables) -> Any:
    """Keep the items of an option that name this file's variables, and not another file's."""
    if not isinstance(option, str | list):
        return False if option is False else None
    items = [i for i in items_of(option, [*variables]) if not str(i)[:1].isdigit()]
    items = [item for item in items if matches(item, [*variables])]
    return (items if len(items) > 1 else items[0]) if items else None


def _warn_of_unused_columns(files: list[File], request: Request) -> None:
    names = [file.inner_names() for file in files]
    for option in ("ignore", "categorical", "view_mask", "label_mask"):
        for item in items_of(getattr(request.options, option), [n for one in names for n in one]):
            if "*" not in str(item) and not any(matches(item, one) for one in names):
                request.warnings.append(f"The option {option} names '{item}', which no file has.")


def _matrices(file: File) -> list[Any]:
    """List the matrices in a file of arrays, unless the file is pre-split."""
    variables = file.content
    if not isinstance(variables, dict):
        return []
    names = [name for name in variables if roles.holds_data(name, variables)]
    if len(names) > 1 and any(map(part_of_variable, names)):
        return []
    return [
        m for n in names for m in (variables[n] if roles.is_cell(variables[n]) else [variables[n]])
    ]


def row_counts(file: File) -> set[int]:
    """Return the numbers of rows that the file may have."""
    if isinstance(file.content, Table):
        return {len(file.content), len(file.content.without_blank_rows())}
    if isinstance(file.content, Parts):
        return {len(file.content)}
    return {length for matrix in _matrices(file) for length in matrix.shape}


def _folder_context(files: list[File]) -> FolderContext:
    """Infer the matrices' orientation from the one number of rows that all files allow."""
    lengths = [found for file in files if (found := row_counts(file))]
    common = set.intersection(*lengths) - {1} if lengths else set()
    if len(common) != 1:
        return FolderContext(needs_labels=False)
    n_rows = common.pop()
    shapes = [m.shape for file in files if not is_label_file(file) for m in _matrices(file)]
    in_rows = Counter(s[0] == n_rows for s in shapes if n_rows in s and len(set(s) - {1}) == 2)
    samples_in = ("rows" if in_rows[True] else "columns") if len(in_rows) == 1 else None
    return FolderContext(needs_labels=False, n_rows=n_rows, samples_in=samples_in)


def _check_short_headers(files: list[File], request: Request) -> None:
    """Refuse a header such as 1, 2, 3, 4, unless its columns or another file show it to be one."""
    doubtful = {
        file: table
        for file in files
        if isinstance(table := file.content, Table)
        and table.header_may_be_row
        and longest_count([name for name in table.names if name[:1].isdigit()])
        <= LONGEST_CHANCE_COUNT
    }
    sure = {length for file in files if file not in doubtful for length in row_counts(file)}
    for file, table in doubtful.items():
        if sure & row_counts(file):
            continue
        row = f"The first row of {file.name or 'the table'} ({commas(table.names)})"
        if len(doubtful) == 1 and not header_stands_out(table):
            raise InputError(
                f"{row} counts up. Add the option header=true if it is a header, or header=false "
                "if it is a sample."
            )
        request.warnings.append(
            f"{row} is read as a header. If it is data, add the option header=false; header=true "
            "says that it is not."
        )


def _with_headers(files: list[File], request: Request) -> list[File]:
    """Take a first row of 0, 1, 2 as pandas' header, if the files line up only without it.

    With no other file to compare, such a row is refused.
    """
    undecided = {
        f: f.content for f in files if isinstance(f.content, Table) and f.content.may_be_numbered
    }
    sure = [found for file in files if file not in undecided and (found := row_counts(file))]
    first_rows = {
        file: [column[0] for column in table.without_blank_rows().columns]
        for file, table in undecided.items()
    }
    if sure:
        votes = Counter(length for found in sure for length in found)
        score = {f: [max(votes[n - k] for n in row_counts(f)) for k in (0, 1)] for f in undecided}
        numbered = [file for file, (kept, dropped) in score.items() if dropped > kept]
    elif len(undecided) > 1 and max(map(longest_count, first_rows.values())) > 2:
        numbered = list(undecided)
    else:
        numbered = []
        for file, cells in first_rows.items():
            if counts_past_two(cells) or longest_count(cells) == len(cells) > 1:
                raise InputError(
                    f"The first row of {file.name or 'the table'} counts up from 0. Add the option "
                    "header=true if it is pandas' header, or header=false if it is a sample."
                )
    if numbered:
        request.notes.append(f"The first row is a header in {commas(f.name for f in numbered)}.")
    return [
        replace(f, content=with_numbered_header(undecided[f])) if f in numbered else f
        for f in files
    ]

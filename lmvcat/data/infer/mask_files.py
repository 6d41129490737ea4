"""Masks that a folder holds as files of their own."""

from dataclasses import replace
from typing import Any

import numpy as np

from lmvcat.data.formats.table import Table
from lmvcat.data.infer.members import File, named_files
from lmvcat.data.infer.names import plain
from lmvcat.data.infer.orientation import take_mask
from lmvcat.data.reading import Parts, Request, about
from lmvcat.errors import InputError


def find(files: list[File], request: Request) -> tuple[dict[str, File], Request]:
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


def applied(masks: dict[str, File], parts: Parts, request: Request) -> Parts:
    for option, file in masks.items():
        is_for_views = option == "view_mask"
        if is_for_views:
            target = parts.present()
        elif parts.labels is None:
            continue
        elif (target := parts.labels.values).ndim == 1:
            raise InputError(
                f"{file.name} cannot mask labels that are text. Write ? for an unknown one, and "
                f"add the option ignore={file.name}."
            )
        with about(file.name):
            spare = {file.name: _matrix(file, parts)}
        mask = take_mask(
            spare,
            option,
            target.shape,
            request.options.samples_in,
            request.with_options(**{option: file.name}),
        )
        if is_for_views:
            parts = replace(parts, view_mask=target & mask)
        elif parts.labels:
            parts = replace(
                parts, labels=replace(parts.labels, values=np.where(mask, target, np.nan))
            )
        order = f" Its columns are the views {parts.view_names}." if is_for_views else ""
        request.notes.append(f"{file.name} is the {option}, in which 1 is present.{order}")
        request.fitting.add(option)
    return parts


def _matrix(file: File, parts: Parts) -> Any:
    content = file.content
    if isinstance(content, InputError):
        raise InputError(str(content))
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

"""Matrices whose rows and columns have names: AnnData, MuData and Matrix Market."""

import warnings
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from lmvcat.data.formats.table import Table
from lmvcat.data.formats.text import open_bytes
from lmvcat.data.memory import require_memory
from lmvcat.errors import InputError


@dataclass
class Annotated:
    values: Any
    """Samples x features, dense or sparse."""
    row_ids: list[str]
    features: list[str] | None
    layers: tuple[str, ...] = ()


def read_anndata(path: Path, suffix: str) -> tuple[dict[str, Annotated], dict[str, Table]]:
    """Each modality's `X`, and each `obs`. What belongs to the whole file has the name ''."""
    try:
        import anndata
        import mudata
    except ImportError as error:
        raise InputError(
            f"{suffix} files need the extra `omics` ({error}). In this project's folder, run: "
            "pip install --constraint constraints.txt '.[omics]'"
        ) from None
    require_memory(2 * path.stat().st_size, "Its arrays")
    try:
        with warnings.catch_warnings(action="ignore"):  # of older layouts and coming changes
            whole = mudata.read_h5mu(path) if suffix == ".h5mu" else anndata.read_h5ad(path)
            parts = dict(whole.mod) if suffix == ".h5mu" else {"": whole}
            sheets = {name: _sheet(part.obs) for name, part in ({"": whole} | parts).items()}
            return {name: _matrix(name, part) for name, part in parts.items()}, sheets
    except InputError:
        raise
    except Exception as error:  # h5py, pandas and the two libraries each have their own types
        raise InputError(
            f"This is not a readable {suffix} file ({error}). It may be damaged or cut short: "
            "copy it again."
        ) from None


def _matrix(name: str, part: Any) -> Annotated:
    if part.X is None:
        raise InputError(f"{name or 'The file'} has no X. Save it with its features there.")
    values = part.X
    if not isinstance(values, np.ndarray):
        values.check_format(full_check=True)  # a damaged index would crash the process later
        values = values.tocsr()
    names = [list(map(str, index)) for index in (part.obs_names, part.var_names)]
    return Annotated(values, names[0], names[1], tuple(filter(None, part.layers)))


def _sheet(obs: Any) -> Table:
    import pyarrow as pa

    from lmvcat.data.formats.parquet import from_arrow

    columns = [pa.array(map(str, obs.index)), *(pa.array(obs[name]) for name in obs.columns)]
    table = from_arrow(pa.table(columns, names=["obs_names", *map(str, obs.columns)]))
    table.id_column = 0
    return table


def read_matrix_market(path: Path) -> Any:
    from scipy import sparse  # slow to import
    from scipy.io import mminfo, mmread

    try:
        with open_bytes(path) as file:
            content = file.read()
        n_rows, n_columns, n_entries, _, field, _ = mminfo(BytesIO(content))
        require_memory(max(5 * n_rows * n_columns, 24 * n_entries), "Its matrix")
        if field == "complex":
            raise InputError("It holds complex numbers. Save real ones.")
        matrix = mmread(BytesIO(content))
    except InputError:
        raise
    except Exception as error:  # SciPy's parser and the unpackers each have their own types
        raise InputError(
            f"This is not a readable Matrix Market file ({error}). It may be damaged or cut "
            "short: copy it again."
        ) from None
    return matrix if isinstance(matrix, np.ndarray) else sparse.csr_array(matrix)


def parse_clusters(text: str) -> dict[str, list[str]]:
    """A .clist file has a line for each label, such as `sweet: 1,4,7`."""
    clusters: dict[str, list[str]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        name, colon, ids = line.partition(":")
        if line.strip() and (not colon or not name.strip() or name.strip() in clusters):
            raise InputError(f"Line {number} must read `label: id,id,...`, with a new label.")
        if line.strip():
            clusters[name.strip()] = ids.replace(",", " ").split()
    if not any(clusters.values()):
        raise InputError("The file lists no ids. Export it again.")
    return clusters

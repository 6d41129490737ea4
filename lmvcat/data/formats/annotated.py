"""Matrices whose rows and columns have names: AnnData, MuData and Matrix Market."""

import glob
import re
import shlex
import warnings
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from lmvcat.data.formats.table import Table
from lmvcat.data.formats.text import open_bytes
from lmvcat.data.memory import require_memory
from lmvcat.data.reading import parsing
from lmvcat.errors import InputError


@dataclass
class Annotated:
    values: Any
    """Samples x features, dense or sparse."""
    row_ids: list[str]
    features: list[str] | None
    layers: tuple[str, ...] = ()


def read_anndata(path: Path, suffix: str) -> tuple[dict[str, Annotated], dict[str, Table]]:
    """Read each modality's `X` and `obs`. What belongs to the whole file has the name ''."""
    try:
        import anndata
        import mudata
    except ImportError as error:
        raise InputError(
            f"{suffix} files need the extra `omics` ({error}). In this project's folder, run: "
            "pip install --constraint constraints.txt '.[omics]'"
        ) from None
    require_memory(2 * path.stat().st_size, "Its arrays")
    # The warnings are of older layouts and coming changes.
    with parsing(f"{suffix} file"), warnings.catch_warnings(action="ignore"):
        whole = mudata.read_h5mu(path) if suffix == ".h5mu" else anndata.read_h5ad(path)
        _refuse_axis(path, getattr(whole, "axis", 0))
        parts = dict(whole.mod) if suffix == ".h5mu" else {"": whole}
        sheets = {name: _sheet(part.obs) for name, part in ({"": whole} | parts).items()}
        return {name: _matrix(name, part) for name, part in parts.items()}, sheets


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


def refuse_10x_matrix(path: Path) -> None:
    """Refuse a file called PREFIXmatrix.mtx, if 10x Genomics' lists of names lie beside it."""
    prefix, is_matrix, _ = path.name.partition("matrix.mtx")
    cells, features, genes = (
        sorted(path.parent.glob(f"{glob.escape(prefix)}{name}.tsv*"))
        for name in ("barcodes", "features", "genes")
    )
    if is_matrix and cells and (features or genes):
        raise _convert(
            "This is 10x Genomics' matrix of features by cells.",
            "import anndata, pandas; names = lambda path: pandas.read_table(path, header=None, "
            f"dtype=str)[0].tolist(); cells = anndata.io.read_mtx({str(path)!r}).T; cells.obs_names"
            f" = names({str(cells[0])!r}); cells.var_names = names({str((features or genes)[0])!r})"
            "; cells.write_h5ad('cells.h5ad')",
        )


def refuse_10x_hdf5(path: Path) -> None:
    import h5py  # slow to import

    with suppress(OSError, KeyError, RuntimeError), h5py.File(path, "r") as file:
        groups = [group for group in map(file.get, file) if isinstance(group, h5py.Group)]
        if any("barcodes" in group and "indptr" in group for group in groups):
            raise _convert(
                "This is 10x Genomics' HDF5 file, which the package scanpy reads.",
                f"import scanpy; scanpy.read_10x_h5({str(path)!r}, gex_only=False)"
                ".write_h5ad('cells.h5ad')",
            )


def _convert(reason: str, code: str) -> InputError:
    quoted = shlex.quote(code) if re.search(r'["$`!\\]', code) else f'"{code}"'
    return InputError(f"{reason} Convert it, and read the new file:\n  python -c {quoted}")


def _refuse_axis(path: Path, axis: int) -> None:
    """Refuse a MuData file whose members are not views of the same samples."""
    whole = f"import mudata; whole = mudata.read_h5mu({str(path)!r})"
    if axis == 1:
        reason = "This MuData file has axis 1: its members are batches of samples, and no views."
        raise _convert(reason, f"{whole}; whole.to_anndata().write_h5ad('batches.h5ad')")
    if axis != 0:
        reason = f"This MuData file has axis {axis}: its members share samples and features."
        views = "views = mudata.MuData(dict(whole.mod)); views.obs = whole.obs.loc[views.obs_names]"
        raise _convert(reason, f"{whole}; {views}; views.write('views.h5mu')")


def read_matrix_market(path: Path) -> Any:
    from scipy import sparse  # slow to import
    from scipy.io import mminfo, mmread

    with parsing("Matrix Market file"):
        with open_bytes(path) as file:
            content = file.read()
        n_rows, n_columns, n_entries, _, field, _ = mminfo(BytesIO(content))
        require_memory(max(5 * n_rows * n_columns, 24 * n_entries), "Its matrix")
        if field == "complex":
            raise InputError("It holds complex numbers. Save real ones.")
        matrix = mmread(BytesIO(content))
    return matrix if isinstance(matrix, np.ndarray) else sparse.csr_array(matrix)


def parse_clusters(text: str) -> dict[str, list[str]]:
    """Parse a .clist file, which has a line for each label, such as `sweet: 1,4,7`."""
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

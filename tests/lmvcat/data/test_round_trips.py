"""Random data sets, with gaps, survive each format."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import given, note
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import savemat

import lmvcat
from lmvcat.data.npz import save_dataset
from tests.lmvcat.data.data_files import assert_same, cell, save_v73, write_folder


@st.composite
def data_sets(draw, rows=(8, 14), widths=(2, 6)):
    """By default no width equals the number of rows, so that shapes settle the orientation."""
    n_rows, n_labels = draw(st.integers(*rows)), draw(st.integers(*widths))
    dims = draw(st.lists(st.integers(*widths), min_size=1, max_size=4))
    scale = draw(st.sampled_from([1e-20, 1, 1e4, 1e30]))
    style = draw(st.sampled_from([lambda x: x * scale, lambda x: abs(x * 9).round(), np.signbit]))
    gaps = draw(st.sampled_from([0, 0.4]))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    present = rng.random((n_rows, len(dims))) >= gaps
    present[np.arange(n_rows), np.arange(n_rows) % len(dims)] = True
    labels, known = rng.random((n_rows, n_labels)) < 0.4, rng.random((n_rows, n_labels)) >= gaps
    labels[-1, 0], known[-1] = False, True
    views = [style(rng.normal(size=(n_rows, dim))) for dim in dims]
    return lmvcat.Dataset(views, labels, present, known)


def with_nan(data):
    views = [np.where(data.view_mask[:, [v]], view, np.nan) for v, view in enumerate(data.views)]
    return views, np.where(data.label_mask, data.labels, np.nan)


def frame(data):
    views, labels = with_nan(data)
    names = [f"v{v}_{n}" for v, dim in enumerate(data.view_dims) for n in range(dim)]
    return pd.DataFrame(np.hstack([*views, labels]), columns=names + data.label_names)


def matlab_v5(data, folder):
    views, labels = with_nan(data)
    signed = np.nan_to_num(2 * labels - 1)
    savemat(folder / "d.mat", {"X": cell(*(view.T for view in views)), "Y": signed})
    return folder / "d.mat", {"samples_in": "columns", "label_coding": "signed"}


def matlab_v73(data, folder):
    views, labels = with_nan(data)
    save_v73(folder / "d.mat", {"data": [*map(sparse.csc_array, views)], "target": labels.T})
    return folder / "d.mat", {"samples_in": "rows"}


def npz(data, folder):
    views, labels = with_nan(data)
    np.savez(folder / "d.npz", **{f"X{v}": view for v, view in enumerate(views)}, y=labels)
    return folder / "d.npz", {"samples_in": "rows"}


def csv(data, folder):
    frame(data).to_csv(folder / "d.csv")
    return folder / "d.csv", {}


def european_csv(data, folder):
    frame(data).to_csv(folder / "d.csv.gz", sep=";", decimal=",", index=False)
    return folder / "d.csv.gz", {}


def tsv(data, folder):
    frame(data).to_csv(folder / "d.tsv", sep="\t", na_rep="NA", index=False)
    return folder / "d.tsv", {}


def parquet(data, folder):
    frame(data).to_parquet(folder / "d.parquet")
    return folder / "d.parquet", {}


def csv_folder(data, folder):
    return write_folder(folder, data), {}


def arff(data, folder, is_sparse=False):
    table = frame(data)
    lines = [f"@relation 'r -C -{data.n_labels}'"]
    lines += [f"@attribute {n} {'{0,1}' if n in data.label_names else 'real'}" for n in table]
    lines.append("@data")
    for row in table.to_numpy():
        texts = ["?" if np.isnan(value) else f"{value:.9g}" for value in row]
        pairs = ",".join(f"{index} {text}" for index, text in enumerate(texts) if text != "0")
        lines.append(f"{{{pairs}}}" if is_sparse else ",".join(texts))
    (folder / "d.arff").write_text("\n".join(lines))
    return folder / "d.arff", {"views": [f"v{v}_*" for v in range(len(data.views))]}


def sparse_arff(data, folder):
    return arff(data, folder, is_sparse=True)


WRITERS = [
    matlab_v5,
    matlab_v73,
    npz,
    csv,
    european_csv,
    tsv,
    parquet,
    csv_folder,
    arff,
    sparse_arff,
]


@given(data=data_sets())
def test_round_trip(data):
    for write in WRITERS:
        note(write.__name__)
        with tempfile.TemporaryDirectory() as folder:
            path, options = write(data, Path(folder))
            assert_same(lmvcat.load_dataset(path, **options), data)


@given(data=data_sets(rows=(1, 4), widths=(1, 4)), labelled=st.booleans())
def test_save_dataset_keeps_the_digest_of_any_shape(data, labelled):
    data = data if labelled else lmvcat.Dataset(data.views, view_mask=data.view_mask)
    with tempfile.TemporaryDirectory() as folder:
        save_dataset(data, Path(folder) / "d.npz")
        assert lmvcat.load_dataset(Path(folder) / "d.npz").digest() == data.digest()

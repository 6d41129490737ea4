"""One matrix, or one table, written in each format that can hold it."""

import numpy as np
import pandas as pd
from openpyxl import Workbook
from scipy import sparse
from scipy.io import savemat


def save_vecs(path, matrix):
    length, value = ("<u2", "<u2") if path.suffix == ".hvecs" else ("<i4", "<f4")
    head = np.array(matrix.shape[1], length).tobytes()
    path.write_bytes(b"".join(head + row.astype(value).tobytes() for row in matrix))


def save_libsvm(path, matrix, labels=None, first=1):
    lines = []
    for number, row in enumerate(matrix):
        tags = "0" if labels is None else ",".join(map(str, np.flatnonzero(labels[number])))
        lines.append(" ".join([tags, *(f"{n}:{v:g}" for n, v in enumerate(row, first) if v)]))
    path.write_text("\n".join(lines) + "\n")


def save_xlsx(path, **sheets):
    book = Workbook(write_only=True)
    for title, frame in sheets.items():
        sheet = book.create_sheet(title)
        for row in [list(frame.columns), *frame.to_numpy().tolist()]:
            sheet.append(row)
    book.save(path)


def save_arff(path, frame, n_labels=0):
    lines = [f"@relation 'r -C -{n_labels}'" if n_labels else "@relation r"]
    lines += [f"@attribute '{name}' numeric" for name in frame]
    path.write_text("\n".join([*lines, "@data", frame.to_csv(header=False, index=False)]))


def framed(matrix, prefix):
    return pd.DataFrame(matrix, columns=[f"{prefix}_{n}" for n in range(matrix.shape[1])])


def save_table(path, frame, n_labels=0):
    if path.suffix == ".xlsx":
        save_xlsx(path, data=frame)
    elif path.suffix == ".arff":
        save_arff(path, frame, n_labels)
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, sep="\t" if path.suffix == ".tsv" else ",", index=False)


TABLES = (".csv", ".tsv", ".parquet", ".xlsx", ".arff")
# Each takes a path with no suffix, and a matrix.
MATRIX_WRITERS = {
    **{s: lambda p, m, s=s: save_table(p.with_suffix(s), framed(m, "f")) for s in TABLES},
    "numbered csv": lambda p, m: pd.DataFrame(m).to_csv(p.with_suffix(".csv"), index=False),
    "bare csv": lambda p, m: np.savetxt(p.with_suffix(".csv"), m, delimiter=","),
    "txt": lambda p, m: np.savetxt(p.with_suffix(".txt"), m),
    "npy": lambda p, m: np.save(p.with_suffix(".npy"), m),
    "turned npy": lambda p, m: np.save(p.with_suffix(".npy"), m.T),
    "npz": lambda p, m: np.savez(p.with_suffix(".npz"), m),
    "sparse npz": lambda p, m: sparse.save_npz(p.with_suffix(".npz"), sparse.csr_array(m)),
    "mat": lambda p, m: savemat(p.with_suffix(".mat"), {"M": m}),
    "turned mat": lambda p, m: savemat(p.with_suffix(".mat"), {"data": m.T}),
    "fvec": lambda p, m: save_vecs(p.with_suffix(".fvec"), m),
}

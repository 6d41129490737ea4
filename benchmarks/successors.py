"""A step of each successor's `paper` preset: `python -m benchmarks.successors [NAME ...]`.

Its CPU time on one thread is held against that of its matrix products at the core's best rate. The
data is random, in Corel5k's shape, with half the views and labels missing.
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.harness import Row, median_seconds, report
from benchmarks.model import (
    TRAINING_ROWS,
    best_rate,
    rows_like_corel5k,
    scaled_rows,
    set_up_process,
)
from lmvcat import Dataset, TorchMethod, create
from lmvcat.training.step import take_step, with_draws

# Millions of multiply-adds in a forward pass that skips absent views, counted from the papers'
# widths and not from our code: for each row, and once a step.
MULTIPLY_ADDS = {
    "dicnet": (47 + 47, 0),  # encoders, decoders
    "mtd": (96 + 49, 0),
    "aimnet": (3.6 + 0.8 + 0.13, 1200),  # encoders, imputation, head; label vectors
    "sip": (8.7 + 4.7 + 5.1, 342),  # encoders, posterior, decoders; prototypes
    "rank": (48 + 48 + 1.6 + 2.7 + 1.8, 0),  # encoders, decoders, quality, bank, label likeness
    "drls": (13 + 13 + 6.7, 840),  # shared, private, decoders; label vectors
    "drls pretraining": (13 + 22, 0),  # shared, cross decoders
    "scsd": (23 + 3.1 + 102, 0),  # encoders, look-up, decoders
}
OPERATIONS_EACH = 2 * 3  # a multiplication and an addition, once forward and twice backward


def _step(name: str, data: Dataset) -> Row:
    method = create(name.split()[0], preset="paper")
    assert isinstance(method, TorchMethod)
    train = scaled_rows(data, method.params)
    method.setup(train)
    method.pretraining = name.endswith("pretraining")
    if name == "rank":  # as after its first epoch
        bank = torch.nn.functional.normalize(torch.randn_like(method.bank), dim=2)
        vars(method).update(bank=bank, banked=np.array(train.present))
    step, batches = partial(take_step, method, method.make_optimizer()), train.batches(epoch=2)
    seconds = median_seconds({name: lambda: step(with_draws(method, next(batches)))}, repeats=3)[
        name
    ]
    a_row, a_step = MULTIPLY_ADDS[name]
    operations = OPERATIONS_EACH * 1e6 * (a_row * method.params.batch_size + a_step)
    rate = best_rate()
    detail = f"{seconds:.2f} s for {operations / 1e9:.0f} GFLOP; best {rate / 1e9:.0f} GFLOP/s"
    measure = f"{name} step: time over its arithmetic"
    return Row(measure, seconds * rate / operations, at_most=2, detail=detail)


def rows(*methods: str) -> Iterator[Row]:
    """The rows of the named methods, or of all."""
    set_up_process()
    data = rows_like_corel5k(TRAINING_ROWS)
    for name in MULTIPLY_ADDS:
        if not methods or name.split()[0] in methods:
            yield _step(name, data)


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(known := [name for name in MULTIPLY_ADDS if " " not in name]):
        sys.exit(f"Name any of these methods, or none for all: {', '.join(known)}.")
    sys.exit(0 if report(rows(*sys.argv[1:])) else 1)

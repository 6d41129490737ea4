"""What `explain` costs at 20,000 features, and whether it finds ten planted ones."""

import sys
import time
from collections.abc import Callable, Iterator

import numpy as np
from threadpoolctl import threadpool_limits

import lmvcat
from benchmarks.harness import Row, report
from lmvcat.importance import SHUFFLES, HeldOutFold, feature_importance

ROWS, FOLDS, VIEW_DIMS, PLANTED = 300, 5, (10_000, 10_000), 10


def rows() -> Iterator[Row]:
    rng, calls = np.random.default_rng(0), list[None]()
    classes, planted = np.arange(ROWS) % 2, rng.choice(VIEW_DIMS[0], PLANTED, replace=False)
    views = [rng.normal(size=(ROWS, dim)) for dim in VIEW_DIMS]
    views[0][:, planted] += classes[:, None]
    data = lmvcat.Dataset(views, np.eye(2)[classes])

    def counted(model: lmvcat.Method) -> Callable[[lmvcat.Dataset], np.ndarray]:
        def predict(part: lmvcat.Dataset) -> np.ndarray:
            calls.append(None)
            return model.predict_scores(part)

        return predict

    folds = []
    for test in np.split(np.arange(ROWS), FOLDS):
        model = lmvcat.create("kernel_ridge").fit(data.take(np.setdiff1d(np.arange(ROWS), test)))
        folds.append(HeldOutFold(counted(model), data.take(test), test))
    start = time.process_time()
    found = feature_importance(folds)[:20]
    seconds, features = time.process_time() - start, sum(VIEW_DIMS)
    yield Row(
        f"explain, {features:,} features: fewer predictions",
        features * SHUFFLES * FOLDS / len(calls),
        at_least=50,
        detail=f"than one at a time; {len(calls):,} in {seconds:.0f} CPU s",
    )
    names = {f"column {number + 1}" for number in planted}
    hits = sum(feature.view == 0 and feature.name in names for feature in found)
    yield Row(f"explain: of {PLANTED} planted features, in the first 20", hits, "", at_least=8)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(not report(rows()))

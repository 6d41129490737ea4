"""What the report needs of a final trial's data and model, so that it needs neither later."""

import copy
import io
import logging
import math
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from lmvcat.contract.method import Method, name_of
from lmvcat.data.dataset import Dataset
from lmvcat.errors import explained
from lmvcat.metrics import evaluate
from lmvcat.training.method import TorchMethod
from orchestrator.engine import machine
from orchestrator.records.formats import LABEL_GROUPS, Breakdown, Cost
from orchestrator.records.store import EMBEDDING_FILE

logger = logging.getLogger("lmvcat")

EMBEDDED_ROWS = 500
EMBEDDED_LABELS = 6
_FEWEST_EMBEDDED = 20
_COUNTED_ROWS = 128

_trials_started = 0


def note_trial() -> None:
    """Call it as a trial starts. What one leaves in the process counts in the next one's peak."""
    global _trials_started
    _trials_started += 1


def cost_fields(model: Method, test: Dataset) -> dict[str, Any]:
    """Measure the cost fields of a final trial's record."""
    cost = Cost(peak_memory_mb=machine.peak_memory_mb() if _trials_started == 1 else None)
    if isinstance(model, TorchMethod) and model.network is not None:
        cost.is_network, weights = True, model.network.parameters()
        cost.trainable_parameters = sum(w.numel() for w in weights if w.requires_grad)
        with suppress(Exception):  # a user's network may do anything, and its scores are worth more
            cost.flops_per_row = _flops_per_row(model, test) or None
    return {"parameters": parameter_count(model), "cost": cost}


def _flops_per_row(model: TorchMethod, test: Dataset) -> float:
    """Count the FLOPs on a copy of the network, since a forward pass may change it."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    from lmvcat.training.devices import seeded

    twin, rows = copy.copy(model), test.take(np.arange(min(len(test), _COUNTED_ROWS)))
    twin.network = copy.deepcopy(model.network)
    fused = torch.backends.mha
    with ExitStack() as stack:
        stack.enter_context(seeded(0, next(twin.network.parameters()).device))
        # The counter cannot see into fused attention.
        stack.callback(fused.set_fastpath_enabled, fused.get_fastpath_enabled())
        fused.set_fastpath_enabled(False)
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        counter = stack.enter_context(FlopCounterMode(display=False))
        for _ in twin.outputs(rows):
            pass
    return counter.get_total_flops() / len(rows)


def parameter_count(model: Method) -> int | None:
    """Count a network's weights, or else the numbers that the model stores."""
    if isinstance(model, TorchMethod) and model.network is not None:
        return sum(weight.numel() for weight in model.network.parameters())
    arrays = getattr(model, "arrays", None)
    sizes = [a.size for a in arrays.values() if isinstance(a, np.ndarray)] if arrays else []
    return sum(sizes) or None


def breakdown(scores: np.ndarray, train: Dataset, test: Dataset) -> Breakdown:
    """Score the test rows by label frequency and by number of views.

    Frequencies are compared by macro AUC, since AP falls with a label's frequency by chance alone.
    """
    labels, known = test.known_labels()

    def score(metric: str, part: Any) -> float:
        if not (labels[part] * known[part]).any():
            return math.nan
        return evaluate(scores[part], labels[part], known[part], metrics=[metric])[metric]

    rarest_first = np.argsort(_positives(train), kind="stable")
    thirds = zip(LABEL_GROUPS, np.array_split(rarest_first, len(LABEL_GROUPS)), strict=True)
    by_frequency = {
        name: score("macro_auc", np.s_[:, labels_in_third]) for name, labels_in_third in thirds
    }
    present = test.view_mask.sum(axis=1)
    # With one label, AP says nothing of the model.
    by_views = {int(n): score("ap", present == n) for n in np.unique(present) if train.n_labels > 1}
    return Breakdown(
        by_label_frequency={
            name: value
            for name, value in by_frequency.items()
            if math.isfinite(value) and train.n_labels >= len(LABEL_GROUPS)
        },
        by_views={n: value for n, value in by_views.items() if math.isfinite(value)},
        rows_by_views={n: int((present == n).sum()) for n in by_views},
    )


def embedding_files(model: Method, train: Dataset, test: Dataset) -> dict[str, bytes]:
    """Compute a t-SNE of test rows' fused codes, for a network whose output has `fused`."""
    if not isinstance(model, TorchMethod) or len(test) < _FEWEST_EMBEDDED:
        return {}
    rows = np.sort(np.random.default_rng(0).permutation(len(test))[:EMBEDDED_ROWS])
    shown = test.take(rows)
    try:
        fused: list[Any] = [getattr(output, "fused", None) for output in model.outputs(shown)]
        if any(codes is None for codes in fused):
            return {}
        points = _t_sne(np.vstack([codes.float().cpu().flatten(1).numpy() for codes in fused]))
    except Exception as error:  # a user's `fused` may be anything, and the scores are worth more
        logger.warning("%s: no t-SNE is drawn. %s", name_of(type(model)), explained(error))
        return {}
    common = np.argsort(-_positives(train), kind="stable")[:EMBEDDED_LABELS]
    labels, known = shown.known_labels()
    has = (labels * known)[:, common] > 0
    # A row with several of them shows its rarest, or the most frequent would hide the others.
    groups = np.where(has, np.arange(len(common)), -1).max(axis=1)
    order = np.argsort(points[:, 0])  # so that the file ties no label to a row of the data
    buffer = io.BytesIO()
    names = np.array([train.label_names[label] for label in common])
    np.savez(buffer, points=points[order], groups=groups[order], names=names)
    return {EMBEDDING_FILE: buffer.getvalue()}


def _t_sne(codes: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE

    if not np.ptp(codes, axis=0).any():
        raise ValueError("every row has the same fused code")
    perplexity = min(30, (len(codes) - 1) // 3)
    return TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(codes)


def _positives(data: Dataset) -> np.ndarray:
    labels, known = data.known_labels()
    return (labels * known).sum(axis=0, dtype=np.int64)

"""What `try` checks of a script: the order of its rows, its seed and its searched parameters."""

import io
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from lmvcat.data.dataset import Dataset
from lmvcat.data.folds import FoldLayout
from orchestrator.engine.jobs import Outcome
from orchestrator.records.chance import agreement, is_chance
from orchestrator.records.formats import Dimension, Params
from orchestrator.records.store import VALIDATION_FILE
from orchestrator.report.wording import listing
from orchestrator.study.space import is_number, position

_ROUNDING = 1e-4  # of a score from 0 to 1, as threads or a GPU may cause it
_CLEAR_Z, _SURE_Z = 2.0, 4.0  # a lead over the right order; an agreement that is no luck


class Alarm(NamedTuple):
    text: str  # it follows the script's name
    is_fault: bool = False  # the study would be wrong or fail, so `try` fails


def validation_scores(outcome: Outcome) -> np.ndarray | None:
    if VALIDATION_FILE not in outcome.files:
        return None
    with np.load(io.BytesIO(outcome.files[VALIDATION_FILE])) as arrays:
        return arrays["scores"]


def order_alarms(scores: np.ndarray, data: Dataset, layout: FoldLayout) -> Iterator[Alarm]:
    """Compare validation scores with their own rows, and with the rows of the usual wrong order."""
    labels, known = data.known_labels()
    rows = layout.validation_rows
    right_z = agreement(scores, labels[rows], known[rows])
    order = np.concatenate([layout.train_rows, rows, np.sort(layout.test_rows)])
    is_seen = ~np.isin(order[rows], layout.test_rows)  # `try` reads no test label
    others = order[rows][is_seen]
    wrong_z = agreement(scores[is_seen], labels[others], known[others]) if is_seen.any() else 0.0
    if wrong_z > right_z + _CLEAR_Z and not is_chance([wrong_z]):
        yield Alarm(
            "has rows that look misordered: its scores fit the rows of folds_sample_index, and not "
            "their own. Save them in the order of {data}.",
            is_fault=wrong_z > _SURE_Z,
        )
    elif is_chance([right_z]):
        yield Alarm(
            f"is no better than chance on its {len(rows):,} validation rows. Its rows may be "
            "misordered: check that it saves them in the order of {data}."
        )


def repeat_alarms(
    scores: np.ndarray,
    params: Params,
    space: Mapping[str, Dimension],
    run: Callable[[Params], Outcome],
) -> Iterator[Alarm]:
    """Run the script again as it is, and then with another value of each searched parameter."""
    again = run(params)
    if (repeated := validation_scores(again)) is None:
        yield Alarm(f"gave no scores in a second run. {again.record.error or 'It was stopped.'}")
        return
    if (gap := abs(repeated - scores).max()) > _ROUNDING:
        yield Alarm(
            f"ignores the seed: two runs with one seed gave scores up to {gap:.2g} apart. Seed its "
            "random generators with {seed}. Until then, a parameter that it ignores cannot be seen."
        )
        return
    changes = {name: _far_value(axis, params.get(name)) for name, axis in space.items()}
    changes = {name: value for name, value in changes.items() if value != params.get(name)}
    ignored = []
    for name, value in changes.items():
        changed = validation_scores(run(params | {name: value}))
        if changed is not None and abs(changed - scores).max() <= 2 * gap:
            ignored.append(f"{name} ({params.get(name)} and {value})")
    if ignored:
        yield Alarm(
            f"gives the same scores for two values of {listing(ignored, len(ignored))}. Check that "
            "it does not ignore or overwrite what it is given.",
            is_fault=len(ignored) == len(changes),
        )


def _far_value(axis: Dimension, value: Any) -> Any:
    """Choose the value of a search's axis that is most likely to change the scores."""
    if axis.choices:
        others = [choice for choice in axis.choices if choice != value] or [value]
        if all(map(is_number, [value, *others])):
            return max(others, key=lambda choice: abs(choice - value))
        return others[-1]
    is_high = is_number(value) and value > (axis.low or 0) and position(axis, value) > 0.51
    end = axis.low if is_high else axis.high
    return int(end or 0) if axis.integer else end

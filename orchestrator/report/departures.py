"""Where a built-in successor of LMVCAT is not its authors' method, which its name must say."""

from lmvcat.methods.registry import SUCCESSORS
from orchestrator.records.formats import FULL, MethodEntry, Plan

_COMPACT = "compact", "it has a smaller network and other training settings than its paper's"
_INDUCTIVE = (
    "inductive",
    "it predicts from what it stored in training, where its authors' code uses the other test "
    "rows of a batch",
)
_DEPARTURES = {
    "dicnet": (
        "supervised",
        "it learns from training rows alone, where its paper also uses the features of test rows",
    ),
    "aimnet": _INDUCTIVE,
    "sip": ("deterministic", "it predicts from means, where its authors' code draws samples"),
    "scsd": _INDUCTIVE,
}


def marks(plan: Plan, method: MethodEntry) -> dict[str, str]:
    """Each word that follows the method's name, with its meaning."""
    if method.name not in SUCCESSORS:
        return {}
    is_compact = any(
        (config.params or config.base).get("preset", "compact") == "compact"
        for config in plan.configs
        if (config.method, config.variant, config.stage) == (method.label, FULL, "final")
    )
    return dict(filter(None, [_COMPACT if is_compact else None, _DEPARTURES.get(method.name)]))


def departure_notes(plan: Plan, labels: set[str]) -> list[str]:
    """For a table that has the methods of these labels."""
    found = [marks(plan, method) for method in plan.methods if method.label in labels]
    meanings = {word: meaning for some in found for word, meaning in some.items()}
    return [f"Where a method is marked {word}, {meaning}." for word, meaning in meanings.items()]

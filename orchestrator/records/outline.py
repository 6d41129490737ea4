"""A configuration as outline.json holds it, in the fields of format 1. Only this reads them."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any, NamedTuple

from orchestrator.records.origins import Blended, FoldPlan, Origin, Outside, Params, Trained


class FoldWinner(NamedTuple):
    winner: int | None
    point: Params
    params: Params


def from_outline(arm: Mapping[str, Any]) -> dict[str, Any]:
    """`origin` and `fold_plans`."""
    origin: Origin = Trained(arm["base"], arm["overrides"])
    if members := arm.get("members"):
        origin = Blended([(method, variant) for method, variant in members])
    elif pattern := arm.get("predictions"):
        origin = Outside(pattern)
    count, keys, own_searches = arm["folds"], arm.get("keys", []), arm.get("fold_searches")
    digests = arm.get("fold_digests") or [""] * count
    searches = own_searches or [arm["search"]] * count
    common = {name: arm[name] for name in FoldWinner._fields if name in arm}
    winners = arm.get("fold_winners", []) if own_searches else [common] * count
    fold_plans = [
        FoldPlan(
            digests[fold],
            searches[fold],
            bool(own_searches),
            **winners[fold] if fold < len(winners) else {},
            key=keys[fold] if fold < len(keys) else None,
        )
        for fold in range(count)
    ]
    return {"origin": origin, "fold_plans": fold_plans}


class ReleasedFields:
    """The fields that a configuration was released with, for outline.json and users' programs."""

    origin: Origin
    fold_plans: list[FoldPlan]

    @property
    def folds(self) -> int:
        return len(self.fold_plans)

    @property
    def keys(self) -> list[str]:
        """One for each fold, up to the first that has none yet."""
        return [str(own.key) for own in takewhile(lambda own: own.key, self.fold_plans)]

    @property
    def base(self) -> Params:
        return self.origin.base if isinstance(self.origin, Trained) else {}

    @property
    def overrides(self) -> Params:
        return self.origin.overrides if isinstance(self.origin, Trained) else {}

    @property
    def members(self) -> list[tuple[str, str]]:
        return self.origin.members if isinstance(self.origin, Blended) else []

    @property
    def predictions(self) -> str | None:
        return self.origin.pattern if isinstance(self.origin, Outside) else None

    # These four are fold 0's.

    @property
    def search(self) -> str | None:
        return self.fold_plans[0].search

    @property
    def winner(self) -> int | None:
        return self.fold_plans[0].winner

    @property
    def point(self) -> Params:
        return self.fold_plans[0].point

    @property
    def params(self) -> Params:
        return self.fold_plans[0].params

    @property
    def fold_searches(self) -> list[str]:
        return [str(own.search) for own in self.fold_plans if own.has_own_search]

    @property
    def fold_winners(self) -> list[FoldWinner]:
        decided = (own for own in self.fold_plans if own.has_own_search and own.key)
        return [FoldWinner(own.winner, own.point, own.params) for own in decided]

    def to_outline(self) -> dict[str, Any]:
        always = ("folds", "base", "overrides", "search", "winner", "point", "params", "keys")
        where_used = {
            "fold_searches": self.fold_searches,
            "fold_winners": [own._asdict() for own in self.fold_winners],
            "members": self.members,
            "predictions": self.predictions,
            "fold_digests": [own.fold_digest for own in self.fold_plans if own.fold_digest],
        }
        fields = {name: getattr(self, name) for name in always}
        return fields | {name: value for name, value in where_used.items() if value}

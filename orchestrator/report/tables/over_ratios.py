"""A search over missing ratios: how the score falls, and whether the best values move."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

from orchestrator.records.formats import Search
from orchestrator.report.joining import Report, once
from orchestrator.report.tables.table import Cell, Column, Row, Table, text_columns
from orchestrator.report.wording import (
    RATIO_TITLES,
    Place,
    chosen_by,
    parameter_name,
    percent,
    place_of_search,
    value_text,
    without,
)
from orchestrator.search.winners import surrogate_of

if TYPE_CHECKING:
    from orchestrator.search.surrogate import Effect, Surrogate

MODEL = "a Gaussian process fitted to the search's candidates"


@dataclass(frozen=True)
class RatioSearch:
    search: Search
    place: Place  # without the searched ratios
    surrogate: "Surrogate"
    ratios: dict[str, list[float]]  # each one that varies, with its values
    importances: dict[str, float]
    effects: "list[Effect]"

    def corners(self) -> list[tuple[Place, float, float]]:
        """List the ends of the ratios' ranges, the least missing first, with scores and errors."""
        found = []
        for ends in product(*((values[0], values[-1]) for values in self.ratios.values())):
            ratios = dict(zip(self.ratios, ends, strict=True))
            place = {RATIO_TITLES[name]: percent(ratio) for name, ratio in ratios.items()}
            found.append((place, *self.surrogate.best_at(ratios)[1:]))
        return found


@once
def ratio_searches(report: Report) -> list[RatioSearch]:
    found = []
    for search in (search for search in report.plan.searches if search.ratios):
        surrogate = surrogate_of(search, report.candidate_results(search))
        if surrogate and (varied := surrogate.varied(RATIO_TITLES)):
            place = without(place_of_search(search), map(RATIO_TITLES.__getitem__, search.ratios))
            place = {"Method": report.names.of(search), **place}
            shares = surrogate.importances()
            effects = [surrogate.effect(name, ratio) for name in shares for ratio in varied]
            found.append(RatioSearch(search, place, surrogate, varied, shares, effects))
    return found


def score_tables(report: Report) -> list[Table]:
    searches, rows = ratio_searches(report), []
    titles = [
        RATIO_TITLES[name] for name in RATIO_TITLES if any(name in s.ratios for s in searches)
    ]
    for found in searches:
        for corner, score, error in found.corners():
            cells = [*(corner.get(title, "") for title in titles), f"{score:.3f} ({error:.3f})"]
            rows.append(Row(found.place, list(map(Cell, cells))))
    columns = list(map(Column, (*titles, f"Validation {chosen_by(report.plan)}")))
    about = (
        "The validation score (standard error) with the best parameters, at the ends of the "
        f"searched ratios, by {MODEL}."
    )
    return [Table("score-over-ratios", "Estimated scores", about, columns, rows)]


def effect_tables(report: Report) -> list[Table]:
    rows = []
    for found in ratio_searches(report):
        for effect in found.effects:
            low, high = map(percent, effect.levels)
            cells = [
                parameter_name(report.plan, effect.parameter),
                f"{found.importances[effect.parameter]:.2f}",
                f"{RATIO_TITLES[effect.ratio]}, {low} to {high}",
                *(value_text(value, 2) for value in effect.best),
                "yes" if effect.moves else "not shown",
            ]
            rows.append(Row(found.place, list(map(Cell, cells))))
    columns = [*text_columns("Parameter"), Column("Importance")]
    columns += text_columns("Ratio", "Best, low", "Best, high", "Moves")
    about = f"Each parameter's best value at a low and at a high missing ratio, by {MODEL}."
    notes = [
        "Importance is a parameter's share of the variance that the parameters cause. A best value "
        "moves if, with a probability of 99%, each of the two values beats the other at its ratio."
    ]
    return [Table("parameter-effects", "Best parameters by ratio", about, columns, rows, notes)]

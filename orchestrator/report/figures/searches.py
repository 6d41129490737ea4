"""What the searches did: their history, their parameters' importance, their Pareto fronts."""

from functools import partial
from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from orchestrator.records.candidates import CandidateResult
from orchestrator.records.formats import FULL, Search
from orchestrator.records.metrics import metric_title
from orchestrator.records.results import Results
from orchestrator.report.figures.canvas import (
    BLUE,
    GREY,
    RED,
    Layout,
    Look,
    Numbers,
    Panel,
    Picture,
    label,
    log_scale,
    pictures,
)
from orchestrator.report.significance import MIN_CANDIDATES
from orchestrator.report.tables.over_ratios import ratio_searches
from orchestrator.report.wording import (
    RATIO_TITLES,
    Names,
    Place,
    grouped,
    parameter_name,
    place_of,
    place_of_search,
    value_text,
)
from orchestrator.search.winners import pareto_front

_LOOKS: dict[str, Look] = {
    "complete": {"marker": "o", "color": BLUE, "linestyle": "", "markersize": 3},
    "pruned": {"marker": "|", "color": GREY, "linestyle": "", "markersize": 6},
    "failed or diverged": {"marker": "x", "color": "#333333", "linestyle": ""},
    "best so far": {"color": RED, "drawstyle": "steps-post"},
}
_ON_FRONT: Look = {
    "marker": "o",
    "color": RED,
    "linestyle": "",
    "markersize": 9,
    "fillstyle": "none",
}


def histories(results: Results) -> list[Picture]:
    searches = [
        (search, found)
        for search, found in _scored(results)
        if not search.ratios and sum(bool(result.status) for result in found) >= MIN_CANDIDATES
    ]
    used = {"best so far"} | {
        _fate(one) for _, candidate_results in searches for one in candidate_results
    }
    about = "The validation score of each candidate, in the order proposed."
    if used & {"pruned", "failed or diverged"}:
        about += " Those with no final score are marked along the bottom."
    return pictures(
        "search-history",
        "Search history",
        about,
        [
            Panel(_place(results, s), partial(_draw_history, results, s, found))
            for s, found in searches
        ],
        Layout(width=3.5, legend=[(name, look) for name, look in _LOOKS.items() if name in used]),
    )


def parameter_scores(results: Results) -> list[Picture]:
    """Plot the scores over each parameter, for the main method's first search on each data set."""
    main, panels = (results.plan.main.label, FULL), []
    mains = [pair for pair in _scored(results) if (pair[0].method, pair[0].variant) == main]
    for (search, found), *_ in grouped(mains, lambda pair: pair[0].dataset).values():
        scored = [result for result in found if result.score is not None]
        for name in search.space if len(scored) >= MIN_CANDIDATES and not search.ratios else ():
            draw = partial(_draw_parameter, results, search, name, scored)
            panels.append(Panel(place_of_search(search), draw))
    return pictures(
        "search-parameters",
        f"Searched parameters of {Names(results.plan).main}",
        "The validation score of each complete candidate, against one parameter while the others "
        "vary too. A parameter that was searched on a log scale is drawn on one.",
        panels,
        Layout(width=2.6, height=1.9),
    )


def _draw_parameter(
    results: Results, search: Search, name: str, scored: list[CandidateResult], axes: Axes
) -> Numbers:
    title = parameter_name(results.plan, name)
    axis, values = search.space[name], [result.candidate.point[name] for result in scored]
    if axis.choices:
        texts = [value_text(choice) for choice in axis.choices]
        values = [texts.index(text) if text in texts else None for text in map(value_text, values)]
        axes.set_xticks(
            range(len(texts)), [label(text, max(4, 30 // len(texts))) for text in texts]
        )
        axes.set_xlim(-0.5, len(texts) - 0.5)
    axes.plot(values, [result.score or 0.0 for result in scored], **_LOOKS["complete"])
    if axis.log:
        log_scale(axes)
    axes.set(xlabel=label(title), ylabel=_score_title(results, search))
    axes.grid(axis="y")
    return [
        {"Parameter": title, "Value": one.candidate.point[name]} | _numbers(results, search, one)
        for one in scored
    ]


def importances(results: Results) -> list[Picture]:
    modelled = {found.search.id: found.importances for found in ratio_searches(results)}
    panels, most = [], 0
    for search, candidate_results in _scored(results):
        scored = [result for result in candidate_results if result.score is not None]
        points = {repr(result.candidate.point) for result in scored}
        enough = len(points) >= MIN_CANDIDATES and len({s.score for s in scored}) > 1
        if enough and len(search.space) - len(search.ratios) > 1:
            found = modelled.get(search.id, {}) if search.ratios else _importance(results, search)
            shares = {parameter_name(results.plan, name): found[name] for name in found}
            most = max(most, len(shares))
            draw = partial(_draw_shares, shares, len(scored))
            panels += [Panel(_place(results, search), draw)] if shares else []
    return pictures(
        "parameter-importance",
        "Parameter importance",
        "How much each parameter moves the validation score, scaled to sum to 1: by Optuna's "
        "fANOVA, or by the Gaussian process where missing ratios were searched. It holds within "
        "the searched ranges only, and is rough with few candidates.",
        panels,
        Layout(columns=2, height=0.8 + 0.3 * (len(panels) > 1) + 0.22 * most),
    )


def fronts(results: Results) -> list[Picture]:
    searches = [(s, candidate_results) for s, candidate_results in _scored(results) if s.ratios]
    return pictures(
        "pareto-front",
        "Pareto front",
        "The validation score of each candidate, at its missing ratios. A candidate is on the "
        "front if no other reaches its score with as much or more missing.",
        [
            Panel(_place(results, s), partial(_draw_front, results, s, found))
            for s, found in searches
        ],
        Layout(columns=2, width=3.3, height=2.6, legend=[("on the front", _ON_FRONT)]),
    )


def _scored(results: Results) -> list[tuple[Search, list[CandidateResult]]]:
    every = [(search, results.candidate_results(search)) for search in results.plan.searches]
    return [(s, found) for s, found in every if any(one.score is not None for one in found)]


def _place(results: Results, search: Search) -> Place:
    return {"Method": Names(results.plan).of(search), **place_of_search(search)}


def _fate(result: CandidateResult) -> str | None:
    return "failed or diverged" if result.status in ("failed", "diverged") else result.status


def _numbers(results: Results, search: Search, one: CandidateResult) -> dict[str, Any]:
    score = "" if one.score is None else one.score
    return {"Candidate": one.candidate.number, _score_title(results, search): score}


def _score_title(results: Results, search: Search) -> str:
    return f"Validation {metric_title(results.plan, search.metric)}"


def _draw_history(
    results: Results, search: Search, candidate_results: list[CandidateResult], axes: Axes
) -> Numbers:
    scores = {s.candidate.number: s.score for s in candidate_results if s.score is not None}
    best = list(accumulate(scores.values(), max))
    last = max(s.candidate.number for s in candidate_results if s.status)
    axes.plot([*scores, last], [*best, best[-1]], **_LOOKS["best so far"])
    axes.plot(list(scores), list(scores.values()), **_LOOKS["complete"])
    axes.margins(y=0.14)
    along_bottom = axes.get_xaxis_transform()
    for fate in ("pruned", "failed or diverged"):
        if numbers := [s.candidate.number for s in candidate_results if _fate(s) == fate]:
            axes.plot(numbers, [0.04] * len(numbers), transform=along_bottom, **_LOOKS[fate])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.set(xlabel="Candidate", ylabel=_score_title(results, search))
    axes.grid(axis="y")
    ended = (one for one in candidate_results if one.status)
    return [_numbers(results, search, one) | {"Status": one.status} for one in ended]


def _importance(results: Results, search: Search) -> dict[str, float]:
    from optuna.importance import FanovaImportanceEvaluator, get_param_importances

    from orchestrator.search.optuna_studies import optuna_study

    # Optuna's default, PED-ANOVA, reads only the best tenth of the candidates: too few here.
    # The depth bounds the cost for a large search.
    evaluator = FanovaImportanceEvaluator(n_trees=16, max_depth=7, seed=0)
    return get_param_importances(optuna_study(results, search), evaluator=evaluator)


def _draw_shares(shares: dict[str, float], candidates: int, axes: Axes) -> Numbers:
    bars = axes.barh(range(len(shares)), list(shares.values()), height=0.6, color=BLUE)
    axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8.5)
    axes.set_yticks(range(len(shares)), [label(name, 26) for name in shares])
    axes.set(xlim=(0, 1.12), xlabel=f"Importance ({candidates:,} complete candidates)")
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    return [{"Parameter": name, "Importance": float(share)} for name, share in shares.items()]


def _draw_front(
    results: Results, search: Search, candidate_results: list[CandidateResult], axes: Axes
) -> Numbers:
    def percents(some: list[CandidateResult], ratio: str) -> list[float]:
        return [100 * getattr(result.candidate.condition, ratio) for result in some]

    def scores(some: list[CandidateResult]) -> list[float]:
        return [result.score for result in some if result.score is not None]

    # Best last, so that it lies on top where candidates share their ratios.
    scored = sorted(
        (s for s in candidate_results if s.score is not None), key=lambda s: s.score or 0.0
    )
    front = pareto_front(search, candidate_results)
    across, *others = [ratio for ratio in RATIO_TITLES if ratio in search.ratios]
    axes.set_xlabel(f"{RATIO_TITLES[across]} (%)")
    if others:
        up = others[0]
        dots = axes.scatter(percents(scored, across), percents(scored, up), 30, scores(scored))
        axes.plot(percents(front, across), percents(front, up), **_ON_FRONT)
        axes.figure.colorbar(dots, ax=axes, label=_score_title(results, search))
        axes.set_ylabel(f"{RATIO_TITLES[up]} (%)")
    else:
        axes.plot(percents(scored, across), scores(scored), **_LOOKS["complete"])
        axes.step(percents(front, across), scores(front), where="pre", color=RED, linewidth=0.8)
        axes.plot(percents(front, across), scores(front), **_ON_FRONT)
        axes.set_ylabel(_score_title(results, search))
    axes.grid()
    return [
        place_of(None, one.candidate.condition)
        | _numbers(results, search, one)
        | {"On the front": one in front}
        for one in scored
    ]

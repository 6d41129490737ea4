"""What the searches did: their history, their parameters' importance, their Pareto fronts."""

from functools import partial
from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from orchestrator.records.candidates import CandidateResult
from orchestrator.records.formats import FULL, Search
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
from orchestrator.report.joining import Report
from orchestrator.report.significance import MIN_CANDIDATES
from orchestrator.report.tables.over_ratios import ratio_searches
from orchestrator.report.wording import (
    RATIO_TITLES,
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
_ON_FRONT: Look = _LOOKS["complete"] | {"color": RED, "markersize": 9, "fillstyle": "none"}


def histories(report: Report) -> list[Picture]:
    panels, used = [], {"best so far"}
    for search, found in _scored(report):
        ended = [result for result in found if result.status]
        if not search.ratios and len(ended) >= MIN_CANDIDATES:
            draw = partial(_draw_history, report, search, ended)
            panels.append(Panel(_place(report, search), draw))
            used.update(map(_fate, ended))
    about = "The validation score of each candidate, in the order proposed."
    if used & {"pruned", "failed or diverged"}:
        about += " Those with no final score are marked along the bottom."
    layout = Layout(width=3.5, legend=[item for item in _LOOKS.items() if item[0] in used])
    return pictures("search-history", "Search history", about, panels, layout)


def parameter_scores(report: Report) -> list[Picture]:
    """Plot the scores over each parameter, for the main method's first search on each data set."""
    main, panels = (report.plan.main.label, FULL), []
    mains = [pair for pair in _scored(report) if (pair[0].method, pair[0].variant) == main]
    for (search, found), *_ in grouped(mains, lambda pair: pair[0].dataset).values():
        scored = [result for result in found if result.score is not None]
        for name in search.space if len(scored) >= MIN_CANDIDATES and not search.ratios else ():
            draw = partial(_draw_parameter, report, search, name, scored)
            panels.append(Panel(place_of_search(search), draw))
    return pictures(
        "search-parameters",
        f"Searched parameters of {report.names.main}",
        "The validation score of each complete candidate, against one parameter while the others "
        "vary too. A parameter that was searched on a log scale is drawn on one.",
        panels,
        Layout(width=2.6, height=1.9),
    )


def _draw_parameter(
    report: Report, search: Search, name: str, scored: list[CandidateResult], axes: Axes
) -> Numbers:
    title = parameter_name(report.plan, name)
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
    axes.set(xlabel=label(title), ylabel=_score_title(report, search))
    axes.grid(axis="y")
    return [
        {"Parameter": title, "Value": one.candidate.point[name]} | _numbers(report, search, one)
        for one in scored
    ]


def importances(report: Report) -> list[Picture]:
    modelled = {found.search.id: found.importances for found in ratio_searches(report)}
    panels, most = [], 0
    for search, candidates in _scored(report):
        scored = [result for result in candidates if result.score is not None]
        points = {repr(result.candidate.point) for result in scored}
        enough = len(points) >= MIN_CANDIDATES and len({s.score for s in scored}) > 1
        if enough and len(search.space) - len(search.ratios) > 1:
            found = modelled.get(search.id, {}) if search.ratios else _importance(report, search)
            shares = {parameter_name(report.plan, name): found[name] for name in found}
            most = max(most, len(shares))
            draw = partial(_draw_shares, shares, len(scored))
            panels += [Panel(_place(report, search), draw)] if shares else []
    return pictures(
        "parameter-importance",
        "Parameter importance",
        "How much each parameter moves the validation score, scaled to sum to 1: by Optuna's "
        "fANOVA, or by the Gaussian process where missing ratios were searched. It holds within "
        "the searched ranges only, and is rough with few candidates.",
        panels,
        Layout(columns=2, height=0.8 + 0.3 * (len(panels) > 1) + 0.22 * most),
    )


def fronts(report: Report) -> list[Picture]:
    panels = [
        Panel(_place(report, search), partial(_draw_front, report, search, found))
        for search, found in _scored(report)
        if search.ratios
    ]
    about = (
        "The validation score of each candidate, at its missing ratios. A candidate is on the "
        "front if no other reaches its score with as much or more missing."
    )
    layout = Layout(columns=2, height=2.6, legend=[("on the front", _ON_FRONT)])
    return pictures("pareto-front", "Pareto front", about, panels, layout)


def _scored(report: Report) -> list[tuple[Search, list[CandidateResult]]]:
    every = [(search, report.candidate_results(search)) for search in report.plan.searches]
    return [(s, found) for s, found in every if any(one.score is not None for one in found)]


def _place(report: Report, search: Search) -> Place:
    return {"Method": report.names.of(search), **place_of_search(search)}


def _fate(result: CandidateResult) -> str:
    return "failed or diverged" if result.status in ("failed", "diverged") else str(result.status)


def _numbers(report: Report, search: Search, one: CandidateResult) -> dict[str, Any]:
    score = "" if one.score is None else one.score
    return {"Candidate": one.candidate.number, _score_title(report, search): score}


def _score_title(report: Report, search: Search) -> str:
    return f"Validation {report.title(search.metric)}"


def _draw_history(
    report: Report, search: Search, ended: list[CandidateResult], axes: Axes
) -> Numbers:
    scores = {s.candidate.number: s.score for s in ended if s.score is not None}
    best = list(accumulate(scores.values(), max))
    axes.plot([*scores, ended[-1].candidate.number], [*best, best[-1]], **_LOOKS["best so far"])
    axes.plot(list(scores), list(scores.values()), **_LOOKS["complete"])
    axes.margins(y=0.14)
    along_bottom = axes.get_xaxis_transform()
    for fate in ("pruned", "failed or diverged"):
        if numbers := [s.candidate.number for s in ended if _fate(s) == fate]:
            axes.plot(numbers, [0.04] * len(numbers), transform=along_bottom, **_LOOKS[fate])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.set(xlabel="Candidate", ylabel=_score_title(report, search))
    axes.grid(axis="y")
    return [_numbers(report, search, one) | {"Status": one.status} for one in ended]


def _importance(report: Report, search: Search) -> dict[str, float]:
    from optuna.importance import FanovaImportanceEvaluator, get_param_importances

    from orchestrator.search.optuna_studies import optuna_study

    # Optuna's default, PED-ANOVA, reads only the best tenth of the candidates: too few here.
    # The depth bounds the cost for a large search.
    evaluator = FanovaImportanceEvaluator(n_trees=16, max_depth=7, seed=0)
    return get_param_importances(optuna_study(report, search), evaluator=evaluator)


def _draw_shares(shares: dict[str, float], candidates: int, axes: Axes) -> Numbers:
    bars = axes.barh(range(len(shares)), list(shares.values()), height=0.6, color=BLUE)
    axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8.5)
    axes.set_yticks(range(len(shares)), [label(name, 26) for name in shares])
    axes.set(xlim=(0, 1.12), xlabel=f"Importance ({candidates:,} complete candidates)")
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    return [{"Parameter": name, "Importance": float(share)} for name, share in shares.items()]


def _draw_front(
    report: Report, search: Search, candidates: list[CandidateResult], axes: Axes
) -> Numbers:
    def percents(some: list[CandidateResult], ratio: str) -> list[float]:
        return [100 * getattr(result.candidate.condition, ratio) for result in some]

    def scores(some: list[CandidateResult]) -> list[float]:
        return [result.score for result in some if result.score is not None]

    # Best last, so that it lies on top where candidates share their ratios.
    scored = sorted((s for s in candidates if s.score is not None), key=lambda s: s.score or 0.0)
    front = pareto_front(search, candidates)
    across, *others = [ratio for ratio in RATIO_TITLES if ratio in search.ratios]
    axes.set_xlabel(f"{RATIO_TITLES[across]} (%)")
    if others:
        up = others[0]
        dots = axes.scatter(percents(scored, across), percents(scored, up), 30, scores(scored))
        axes.plot(percents(front, across), percents(front, up), **_ON_FRONT)
        axes.figure.colorbar(dots, ax=axes, label=_score_title(report, search))
        axes.set_ylabel(f"{RATIO_TITLES[up]} (%)")
    else:
        axes.plot(percents(scored, across), scores(scored), **_LOOKS["complete"])
        axes.step(percents(front, across), scores(front), where="pre", color=RED, linewidth=0.8)
        axes.plot(percents(front, across), scores(front), **_ON_FRONT)
        axes.set_ylabel(_score_title(report, search))
    axes.grid()
    return [
        place_of(None, one.candidate.condition)
        | _numbers(report, search, one)
        | {"On the front": one in front}
        for one in scored
    ]

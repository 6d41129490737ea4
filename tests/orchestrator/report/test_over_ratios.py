"""A search over missing ratios, on scores whose best alpha is known."""

import random

import pytest

from benchmarks.search import RATIO_SPACE, made_up_score
from lmvcat.data.folds import Condition
from orchestrator.records.formats import Dimension
from orchestrator.report import findings, write_report
from orchestrator.report.figures.over_ratios import parameter_effects, score_maps
from orchestrator.report.joining import joined
from orchestrator.report.protocol import Protocol
from orchestrator.search.winners import winner_at
from orchestrator.study.space import value_at
from tests.orchestrator.report.support import MadeUp, read_table


def searched(folder, drift, candidates=60, score=made_up_score):
    study, rng = MadeUp(folder), random.Random(0)
    space = {name: Dimension(**axis) for name, axis in RATIO_SPACE.items()}
    points = [
        {
            n: rng.choice(a.choices) if a.choices else value_at(a, rng.random())
            for n, a in space.items()
        }
        for _ in range(candidates)
    ]
    scores = [score(point, drift) + rng.gauss(0, 0.003) for point in points]
    study.config([0.5], search=study.search(points, scores, space=space))
    return joined(study.results())


@pytest.mark.parametrize("drift", [2, 0])
def test_the_figure_shows_the_move_of_the_best_alpha_and_no_other(tmp_path, unrendered, drift):
    results = searched(tmp_path, drift)
    (picture,) = parameter_effects(results)
    arrows = {axes.get_xlabel(): axes.texts[0] for axes in picture.pdf.axes if axes.texts}
    assert list(arrows) == (["alpha\nat 6% and 54% views missing"] if drift else [])
    for arrow in arrows.values():  # the true ends are 0.16 and 6.3
        assert (0.05 < arrow.xyann[0] < 0.5, 2 < arrow.xy[0] < 20) == (True, True)
    assert len({axes.get_ylim() for axes in picture.pdf.axes}) == 1
    said = " ".join(findings(results))
    assert "alpha matters most" in said
    assert ("The best alpha moves from" in said) == bool(drift)


def test_the_estimated_scores_lie_within_their_errors_of_the_best_ones(tmp_path):
    results = searched(tmp_path, 2)
    rows = read_table(page := write_report(results), "score-over-ratios")
    for row, best in zip(rows, (0.798, 0.768, 0.708, 0.642), strict=True):
        score, error = (float(text.strip("()")) for text in row["Validation AP"].split())
        assert abs(score - best) < 3 * error < 0.05
        assert f"{score:.3f} with {row['Views missing']} views" in findings(results)[1]
    section = page.with_name("section.tex").read_text()
    assert all(
        f"figures/{name}.tex" in section for name in ("score-over-ratios", "parameter-effects")
    )
    assert (page.parent / "figures/parameter-importance.csv").read_text().count("\n") == 4


def test_one_ratio_gives_a_line_and_choices_of_text_a_curve_too(tmp_path, unrendered):
    study = MadeUp(tmp_path)
    space = {
        "view_missing": Dimension(choices=[0, 0.2, 0.4]),
        "kind": Dimension(choices=["a", None]),
    }
    points = [{"view_missing": v, "kind": kind} for v in (0, 0.2, 0.4) for kind in ("a", None)] * 2
    scores = [0.5 - p["view_missing"] / 2 + 0.01 * (p["kind"] is None) for p in points]
    study.search(points, scores, space=space)
    ((scores,), (effect,)) = (
        draw(joined(study.results()))[0].pdf.axes for draw in (score_maps, parameter_effects)
    )
    assert list(scores.lines[0].get_ydata()) == pytest.approx([0.51, 0.41, 0.31], abs=0.002)
    assert [tick.get_text() for tick in effect.get_xticklabels()] == ["a", "null"]


def test_each_condition_gets_parameters_that_suit_it_and_the_protocol_says_how(tmp_path):
    results = searched(tmp_path, 2)
    (search,) = results.plan.searches
    found = results.candidate_results(search)
    low, high = (winner_at(Condition(v, 0.3), search, found, results.records) for v in (0, 0.6))
    assert low.candidate.point["alpha"] < 0.5 < 2 < high.candidate.point["alpha"]
    assert "a Gaussian process, fitted" in Protocol(results).paragraphs()[2]


def test_noise_is_not_taken_for_an_effect(tmp_path):
    results = searched(tmp_path, 0, score=lambda point, _: 0.8 - point["view_missing"] / 5)
    assert findings(results)[2].startswith("No searched parameter is shown to change the score")


def test_a_short_search_has_its_front_alone(tmp_path):
    results = searched(tmp_path, 2, candidates=9)
    assert score_maps(results) == parameter_effects(results) == []
    assert "nearest to it on the Pareto front" in Protocol(results).paragraphs()[2]

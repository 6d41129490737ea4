"""Ranks, Friedman's test and the critical difference, against examples worked by hand."""

import math
from itertools import permutations, product

import pytest
from scipy import stats

from orchestrator.report import write_report
from orchestrator.report.figures.differences import alike
from orchestrator.report.joining import joined
from orchestrator.report.ranking import friedman, rankings
from tests.orchestrator.report.support import MadeUp, read_table, table_text

# Ranks by data set: 1 2 3 / 1.5 1.5 3 / 1 3 2 / 1 2 3. Their sums are 4.5, 8.5 and 11.
SCORES = {"lmvcat": [0.9, 0.8, 0.7, 0.6], "b": [0.8, 0.8, 0.5, 0.5], "c": [0.1, 0.2, 0.6, 0.4]}


def made_up(folder, scores):
    study = MadeUp(folder)
    for method, row in scores.items():
        for number, score in enumerate(row):
            if score is not None:
                folds = score if isinstance(score, list) else [score - 0.01, score + 0.01]
                study.config(folds, method=method, dataset=f"d{number}")
    return joined(study.results())


def test_friedmans_statistic_allows_for_ties(tmp_path):
    (ranking,) = rankings(made_up(tmp_path, SCORES))
    assert ranking.ranks == {"lmvcat": 1.125, "b": 2.125, "c": 2.75}
    # 12 / (4 * 3 * 4) * (4.5^2 + 8.5^2 + 11^2) - 3 * 4 * 4 = 5.375, over 1 - (2^3 - 2) / (4 * 24).
    assert ranking.test.statistic == pytest.approx(5.375 / 0.9375)
    assert [ranking.record(method) for method in SCORES] == [(7, 1, 0), (3, 1, 4), (1, 0, 7)]


def test_friedmans_p_is_the_share_of_all_orders_at_small_sizes():
    def spread(blocks):
        return (stats.rankdata(blocks, axis=-1).sum(axis=-2) ** 2).sum(axis=-1)

    for blocks in (
        list(zip(*SCORES.values(), strict=True)),
        [(1, 2, 3, 4), (2, 2, 3, 4), (1, 3, 2, 4)],
    ):
        orders = list(product(*map(permutations, blocks)))
        assert friedman(blocks).p == pytest.approx((spread(orders) >= spread(blocks)).mean())
    # The chi-square distribution gives these 0.039, and so detects in 6.9% of all orders.
    assert friedman([(1, 2, 3)] * 2 + [(1, 3, 2)] * 2).p > 0.05
    many = [(1, 2, 3)] * 20 + [(3, 1, 2)] * 20
    assert friedman(many).p == stats.friedmanchisquare(*zip(*many, strict=True)).pvalue


@pytest.mark.parametrize(("methods", "q"), [(2, 1.960), (3, 2.343), (4, 2.569), (10, 3.164)])
def test_the_critical_difference_uses_the_tabled_values_of_nemenyis_test(methods, q):
    found = friedman([range(methods)] * 14).critical_difference
    assert found == pytest.approx(q * math.sqrt(methods * (methods + 1) / 84), rel=5e-4)


def test_bars_join_only_the_ranks_within_the_critical_difference(tmp_path):
    scores = {"lmvcat": [0.9] * 5, "b": [0.8] * 5, "c": [0.7] * 5}
    (ranking,) = rankings(made_up(tmp_path, scores))
    assert ranking.test.statistic == pytest.approx(10)
    assert alike(ranking) == [(1, 2), (2, 3)]  # 2.343 * sqrt(12 / 30) = 1.48


@pytest.mark.parametrize("gap", [None, [0.99, "failed"]])
def test_a_method_that_lacks_a_data_set_changes_no_other_rank(tmp_path, gap):
    page = write_report(made_up(tmp_path, SCORES | {"d": [0.99, 0.99, gap, 0.99]}), figures=False)
    rows = [list(row.values())[3:8] for row in read_table(page, "ranks")]
    assert rows == [
        ["LMVCAT", "1.12", "7", "1", "0"],
        ["b", "2.12", "3", "1", "4"],
        ["c", "2.75", "1", "0", "7"],
        ["d", "", "", "", ""],
    ]
    assert "d lacks d2" in table_text(page, "ranks")
    assert "5.73" in table_text(page, "ranks")


def test_too_few_data_sets_are_not_ranked(tmp_path):
    two = {method: row[:2] for method, row in SCORES.items()}
    page = write_report(made_up(tmp_path / "two", two), figures=False)
    assert "too few data sets" in page.read_text(encoding="utf-8")
    assert not list(page.parent.glob("tables/ranks.*"))
    one = {method: row[:1] for method, row in SCORES.items()}
    page = write_report(made_up(tmp_path / "one", one), figures=False)
    assert "too few data sets" in page.read_text(encoding="utf-8")


def test_two_methods_get_the_exact_sign_test_and_equal_ones_no_difference():
    five, six = friedman([(2, 1)] * 5), friedman([(2, 1)] * 6)
    assert (five.p, five.has_too_few, six.p, six.is_detected) == (1 / 16, True, 1 / 32, True)
    assert friedman([(1, 1, 1)] * 8).p == 1

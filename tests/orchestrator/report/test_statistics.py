"""The paired tests and the sentences that report them."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lmvcat.data.folds import Condition, split_rows
from orchestrator.report import findings
from orchestrator.report.comparisons import Verdict, compare
from orchestrator.report.significance import corrected, holm
from orchestrator.report.wording import p_value, signed
from tests.orchestrator.report.support import MadeUp, noisy

FLAT = [0.5, 0.5, 0.5]


def corrected_t_test(differences, n_train, n_test):
    return corrected(differences, n_test / n_train).test()


def said(study):
    return " ".join(findings(study.results()))


def test_three_folds_worked_by_hand():
    # The mean is 0.02 and s is 0.01, so the variance is (1/3 + 150/700) / 100^2 = 23/420000.
    # With 2 degrees of freedom, p = 1 - t / sqrt(2 + t^2), and the 97.5% point is 4.302653.
    t = 0.02 / math.sqrt(23 / 420_000)
    test = corrected_t_test([0.01, 0.02, 0.03], n_train=700, n_test=150)
    assert test.p == pytest.approx(1 - t / math.sqrt(2 + t * t)) == pytest.approx(0.11397, abs=1e-5)
    assert (test.low, test.high) == pytest.approx((-0.011840, 0.051840), abs=1e-6)


def test_ten_folds_against_a_printed_t_table():
    # s^2 = 10/9 and the factor is 1/10 + 4/5, so the standard error is 1 and t is the mean.
    test = corrected_t_test([3.250 - 1, 3.250 + 1] * 5, n_train=500, n_test=400)
    assert test.p == pytest.approx(0.01, abs=1e-5)
    assert test.high - 3.250 == pytest.approx(2.262, abs=1e-3)


def test_without_overlap_it_is_the_plain_paired_test():
    one, other = noisy(0.4, 7), noisy(0.395, 7)
    plain = stats.ttest_rel(one, other)
    test = corrected_t_test(np.subtract(one, other).tolist(), n_train=700, n_test=0)
    assert test.p == pytest.approx(plain.pvalue)
    assert (test.low, test.high) == pytest.approx(tuple(plain.confidence_interval()))


def test_holm_worked_by_hand():
    # Ascending: 4 x 0.005, 3 x 0.01, 2 x 0.03, then 0.04 raised to the one before it.
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 0.1), max_size=8))
def test_holm_rejects_what_the_step_down_procedure_rejects(p_values):
    rejected = []
    for rank, p in enumerate(sorted(p_values)):
        if p * (len(p_values) - rank) >= 0.05:
            break
        rejected.append(p)
    assert sorted(p for p, a in zip(p_values, holm(p_values), strict=True) if a < 0.05) == rejected


def simulated_scores(rng, variants=4, folds=10, rows=200, gain=0.0):
    """Least squares on one view each, scored on re-splits of one data set. The views are equally
    informative, so no variant is truly better, except that `gain` cleans the first view."""
    target = rng.normal(size=rows)
    noise = rng.normal(size=(variants, rows))
    noise[0] *= 1 - gain
    views = target + noise
    scores = []
    for _ in range(folds):
        train, _, test = split_rows(rng.permutation(rows), 0.7)
        slopes = views[:, train] @ target[train] / (views[:, train] ** 2).sum(axis=1)
        scores.append(-abs(slopes[:, None] * views[:, test] - target[test]).mean(axis=1))
    return np.transpose(scores)


def share_that_report_a_difference(folder, studies, **settings):
    """By the report's rule, and by plain t-tests with the same correction for their number."""
    rng, ours, plain = np.random.default_rng(0), 0, []
    for _ in range(studies):
        scores, study = simulated_scores(rng, **settings), MadeUp(folder)
        for index, row in enumerate(scores):
            study.config(row.tolist(), f"variant {index}" if index else "full")
        ours += any(comparison.is_detected for comparison in compare(study.results()))
        plain.append(scores[1:] - scores[0])
    p_values = stats.ttest_1samp(plain, 0, axis=2).pvalue
    return ours / studies, (p_values.min(axis=1) * p_values.shape[1] < 0.05).mean()


def test_overlapping_splits_with_no_true_effect_rarely_report_one(tmp_path):
    ours, plain = share_that_report_a_difference(tmp_path, 500)
    assert ours <= 0.05
    assert plain > 0.2  # so the simulation does hold the trap


def test_a_true_effect_is_reported(tmp_path):
    assert share_that_report_a_difference(tmp_path, 40, gain=0.5)[0] > 0.9


def test_folds_are_paired_by_index_when_some_are_lacking(tmp_path):
    study = MadeUp(tmp_path)
    study.config([0.1, "failed", 0.3, 0.4, 0.5])
    study.config([0.11, 0.9, 0.32, None, 0.53], "ablated")
    (comparison,) = compare(study.results())
    assert comparison.differences == pytest.approx([0.01, 0.02, 0.03])
    assert comparison.test.p == pytest.approx(0.11397, abs=1e-5)


def test_the_correction_spans_the_study_and_counts_what_has_yet_to_run(tmp_path):
    study = MadeUp(tmp_path)
    full = study.config(FLAT)
    study.config([0.46, 0.45, 0.44], "ablated")
    assert compare(study.results())[0].verdict == Verdict.LOWER
    study.config(FLAT, "duplicate", keys=full.keys)
    for place in ({"dataset": "other"}, {"condition": Condition()}):
        study.config(FLAT, **place)
        study.config([None] * 3, method="prior", **place)
    ablated, duplicate, *waiting = compare(study.results())
    assert ablated.adjusted_p == pytest.approx(3 * ablated.test.p)
    assert ablated.verdict == Verdict.CORRECTED
    assert duplicate.verdict == Verdict.SAME
    assert [comparison.verdict for comparison in waiting] == [Verdict.NO_SCORES] * 2


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ([0.40, 0.41, 0.39], "test AP is significantly lower for “ablated” (-0.100, adjusted p"),
        ([0.60, 0.61, 0.59], "test AP is significantly higher for “ablated” (+0.100, adjusted"),
        ([0.50, 0.51, 0.48], "lower for “ablated” (-0.003, adjusted p = 0.796), but not"),
        (FLAT, "the same for “ablated” (0.000) on every fold"),
        ([0.25, 0.25, 0.25], "(-0.250), by the same amount on every fold"),
        ([0.1, 0.1001, "diverged"], "too few folds for a test"),
    ],
)
def test_each_verdict_is_put_in_words(tmp_path, scores, words):
    study = MadeUp(tmp_path)
    study.config(FLAT)
    study.config(scores, "ablated")
    assert words in said(study)
    assert not any(claim in said(study) for claim in ("no effect", "not different"))


def test_only_the_main_metric_is_tested(tmp_path):
    study = MadeUp(tmp_path)
    study.config(FLAT)
    for key in study.config([0.40, 0.41, 0.39], "ablated").keys:
        study.records[key].test["auc"] += 0.1
    study.plan.metric = "auc"
    assert "AUC is the same for “ablated” (0.000, adjusted p = 1.000) on average" in said(study)


def test_an_unfinished_study_says_so(tmp_path):
    study = MadeUp(tmp_path)
    study.config([0.4, 0.5, "failed", None])
    third, first, second = findings(study.results())
    assert "unfinished, with 3 of 4 trials recorded" in first
    assert second.startswith("1 trial failed.")
    assert "test AP of 0.450 over only 2 of 4 folds, so far." in third


def test_a_search_is_said_to_favour_full_over_those_without_their_own(tmp_path):
    study = MadeUp(tmp_path)
    point = [{"alpha": 0.5}]
    main = study.search(point, [0.5])
    study.config(FLAT, search=main)
    study.config(noisy(0.5, 3), "borrower", search=main)
    study.config(noisy(0.5, 3), "retuned", search=study.search(point, [0.5], "retuned"))
    study.config(noisy(0.5, 3), method="fixed", params={"rank": 3})
    study.config(noisy(0.5, 3), method="prior")
    *_, ablations, baselines = findings(study.results())
    assert "not retuned" in ablations
    assert ablations.endswith(": borrower.")
    assert baselines.endswith("had none: fixed.")


@pytest.mark.parametrize(("settings", "warned"), [({}, False), ({"params_from": "other"}, True)])
def test_borrowed_winners_favour_full_too(tmp_path, settings, warned):
    study = MadeUp(tmp_path, **settings)
    study.config(FLAT)
    study.config(noisy(0.5, 3), "ablated")
    assert ("favours the full model" in said(study)) == warned


def test_a_large_study_still_has_few_findings(tmp_path):
    study = MadeUp(tmp_path)
    for step in range(20):
        condition = Condition(step / 40)
        study.config(noisy(0.9 - step / 100), condition=condition)
        study.config(noisy(0.2, seed=step), method="prior", condition=condition)
    assert len(findings(study.results())) == 2
    assert "over all 20 settings of toy" in said(study)


def test_rounding_never_hides_the_side_of_a_threshold():
    assert [p_value(p) for p in (0.0496, 0.0504, 2e-9)] == ["0.04960", "0.05040", "<0.001"]
    assert [signed(d) for d in (-0.00002, 0.01234, -1e-17)] == ["-0.00002", "+0.0123", "0.0000"]

"""The tests over the whole study, and the findings that rest on them."""

import math

import numpy as np
import pytest
from scipy import stats

import lmvcat
from lmvcat import InputError
from lmvcat.data.folds import Condition, split_rows
from orchestrator.records.labels import write_labels
from orchestrator.report import findings, write_report
from orchestrator.report.checks import check_settings
from orchestrator.report.comparisons import compare, overall
from tests.orchestrator.report.support import MadeUp, paper_study, read_table

EASY, HARD = Condition(0.2), Condition(0.4)
FACTOR = 1 / 3 + 150 / 700


def with_gaps(study, gaps, **place):
    study.config([0.5] * len(gaps), **place)
    study.config([None if gap is None else 0.5 + gap for gap in gaps], method="rival", **place)


def test_conditions_are_averaged_within_folds_and_data_sets_weigh_equally(tmp_path):
    study = MadeUp(tmp_path)
    with_gaps(study, [0.00, 0.03, 0.03], dataset="a", condition=EASY)
    with_gaps(study, [0.02, 0.01, 0.03], dataset="a", condition=HARD)  # so 0.01, 0.02 and 0.03
    with_gaps(study, [0.08, 0.10, 0.12], dataset="b", condition=EASY)
    study.config([0.9] * 3, dataset="b", condition=HARD)  # which the rival lacks
    (found,) = overall(study.results())
    error, freedom = math.sqrt(FACTOR * (1e-4 + 4e-4)) / 2, (1 + 4) ** 2 / ((1 + 16) / 2)
    assert found.mean == pytest.approx(0.06)
    assert found.test.p == pytest.approx(2 * stats.t.sf(0.06 / error, freedom))
    assert found.test.high - 0.06 == pytest.approx(error * stats.t.ppf(0.975, freedom))
    assert "rival (+0.060 on 3 of the 4 settings (a, 20% views" in findings(study.results())[2]


def test_a_fold_that_one_condition_lacks_is_left_out_of_the_others(tmp_path):
    study = MadeUp(tmp_path)
    with_gaps(study, [0.01, 0.02, 0.03, 0.4], condition=EASY)
    with_gaps(study, [0.01, 0.02, 0.03, None], condition=HARD)
    (row,) = read_table(write_report(study.results(), figures=False), "overall")
    assert (row["Difference in AP"], row["p"]) == ("'+0.020 [n=3]", "0.114")


@pytest.mark.parametrize("same", ["digest", "source", "labels", "nothing"])
def test_entries_that_share_their_rows_count_as_one_data_set(tmp_path, same):
    study, rng = MadeUp(tmp_path), np.random.default_rng(0)
    labels = rng.random((30, 4)) < 0.5
    for name in ("a", "b"):
        with_gaps(study, [0.01, 0.02, 0.03], dataset=name)
        truth = labels if same == "labels" else rng.random(labels.shape) < 0.5
        data = lmvcat.Dataset([rng.random((30, 2))], truth, label_mask=rng.random((30, 4)) < 0.8)
        write_labels(study.store, study.plan.datasets[-1], data)
    if same in ("digest", "source"):
        setattr(study.plan.datasets[1], same, getattr(study.plan.datasets[0], same))
    (found,) = overall(study.results())
    is_one = found.test.p == pytest.approx(0.11397, abs=1e-5)  # as for either alone
    is_said = any("count as one data set" in sentence for sentence in findings(study.results()))
    assert is_one == is_said == (same != "nothing")


def test_other_splits_of_the_same_rows_do_not_cancel_each_others_noise(tmp_path):
    study = MadeUp(tmp_path)
    with_gaps(study, [0.01, 0.02, 0.03], dataset="a")
    with_gaps(study, [0.03, 0.021, 0.01], dataset="b")
    vars(study.plan.datasets[1]).update(source="a", fold_file="other.mat")
    assert overall(study.results())[0].test.p > 0.1


def test_the_findings_name_the_winner_its_margin_the_rank_and_the_ablations(tmp_path):
    first, second, third, fourth, caveat = findings(paper_study(tmp_path).results())
    assert first.startswith("blend has the highest test AP of 8 methods on average over all 8")
    assert first.endswith("0.669, which is 0.018 above kernel_ridge. LMVCAT ranks 7th, with 0.619.")
    assert "significantly higher for blend (+0.050, adjusted p < 0.001), kernel_ridge" in second
    assert "significantly lower for Label prior (-0.100" in second
    assert third.endswith("but not significantly after Holm's correction.")
    assert fourth.startswith("Compared with the full model, test AP is significantly lower for")
    assert "these data sets only" in caveat


@pytest.mark.parametrize(
    ("gaps", "words"),
    [
        ([-0.01, -0.02, -0.03], "lower for rival (-0.020, adjusted p = 0.228), but not signif"),
        ([0.03, 0.04, 0.05], "higher for rival (+0.040, adjusted p = 0.065), but not signif"),
        ([-0.03, -0.04, None], "(-0.035, from as few as 2 folds), with too few folds for a test"),
    ],
)
def test_an_undetected_difference_has_its_direction_and_size(tmp_path, gaps, words):
    study = MadeUp(tmp_path)
    with_gaps(study, gaps)
    study.config([None] * 3, method="late")
    assert words in findings(study.results())[1]


@pytest.mark.parametrize(
    ("gap", "ablated", "start"),
    [
        (-0.02, 0.6, "Ablations aside, LMVCAT has the highest"),
        (-0.02, 0.4, "LMVCAT has the highest"),
        (0.02, 0.6, "Ablations aside, rival has the highest"),
        (0.2, 0.6, "rival has the highest"),
    ],
)
def test_no_score_is_called_the_highest_beside_a_higher_ablation(tmp_path, gap, ablated, start):
    study = MadeUp(tmp_path)
    with_gaps(study, [gap] * 3)
    study.config([ablated] * 3, "ablated")
    assert findings(study.results())[0].startswith(start)


def test_a_hidden_method_is_in_no_table_but_counts_in_the_correction(tmp_path):
    every = {found.config.method: found for found in overall(paper_study(tmp_path).results())}
    results = paper_study(tmp_path, hide=["Prior", "no_masks", "prio"]).results()
    assert [found.adjusted_p for found in overall(results)] == [
        found.adjusted_p for method, found in every.items() if method not in ("lmvcat", "prior")
    ]
    page = write_report(results, figures=False)
    texts = "".join(path.read_text("utf-8") for path in page.parent.glob("tables/*.csv"))
    assert not any(name in texts for name in ("prior", "masks"))
    assert "prior" in page.with_name("summary.csv").read_text()
    assert "also ran w/o both masks and Label prior" in findings(results)[-1]
    assert "nothing called 'prio'" in check_settings(results)[0]
    with pytest.raises(InputError, match="main method cannot be hidden"):
        check_settings(paper_study(tmp_path, hide="lmvcat").results())


@pytest.mark.parametrize(("family", "size"), [("study", 4), ("setting", 2)])
def test_the_family_of_the_tests_within_settings(tmp_path, family, size):
    study = MadeUp(tmp_path, report={"family": family})
    for condition, gap in ((EASY, 0.2), (HARD, 0.01)):
        with_gaps(study, [gap, gap + 0.01, gap + 0.02], condition=condition)
        study.config([0.49, 0.5, 0.52], "ablated", condition=condition)
    clearest = compare(study.results())[0]
    assert clearest.adjusted_p == pytest.approx(size * clearest.test.p)


def simulated(folder, rng, folds, datasets, **report):
    """Least squares on one of three equally informative views. Conditions share all their rows."""
    study = MadeUp(folder, report=report)
    for number in range(datasets):
        rows = 200 * (number + 1)
        target = rng.normal(size=rows)
        views = target + rng.normal(size=(3, rows))
        splits = [split_rows(rng.permutation(rows), 0.7) for _ in range(folds)]
        for condition in (EASY, HARD):
            scores = []
            for train, _, test in splits:
                seen = views * (rng.random(rows) >= condition.view_missing)
                slopes = seen[:, train] @ target[train] / (seen[:, train] ** 2).sum(axis=1)
                scores.append(-abs(slopes[:, None] * seen[:, test] - target[test]).mean(axis=1))
            for method, column in zip(("lmvcat", "b", "c"), np.transpose(scores), strict=True):
                study.config(column.tolist(), "full", method, f"d{number}", condition)
    return study


@pytest.mark.slow
@pytest.mark.parametrize("datasets", [1, 3])
@pytest.mark.parametrize("folds", [3, 10])
def test_with_no_true_effect_each_family_rarely_reports_one(tmp_path, folds, datasets):
    rng, found = np.random.default_rng(0), []
    for _ in range(500):
        study = simulated(tmp_path, rng, folds, datasets)
        families = [overall(results := study.results()), compare(results)]
        study.plan.study.root["report"] = {"family": "setting"}
        apart = compare(study.results())
        detects = [any(found.is_detected for found in family) for family in families]
        pairs = zip(apart[::2], apart[1::2], strict=True)
        found.append([*detects, np.mean([a.is_detected or b.is_detected for a, b in pairs])])
    rates = np.mean(found, axis=0)
    print(f"{folds} folds, {datasets} data sets: overall, study and setting {rates.round(3)}")
    assert rates.max() <= 0.06  # a rate of 5% scatters by one point over 500 studies

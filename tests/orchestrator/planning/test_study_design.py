"""What each part of a study makes run."""

import numpy as np
import pytest

import lmvcat
from lmvcat.cli import main
from lmvcat.data.folds import Condition
from lmvcat.data.npz import save_dataset
from orchestrator.planning.remarks import remarks
from orchestrator.search.winners import pareto_front
from orchestrator.study.loading import load_study
from tests.orchestrator.in_process import prepare, run

TWO = {"view_missing": [0, 0.4]}


def points(results):
    search = results.plan.searches[0]
    return [result.candidate.point for result in results.candidate_results(search)]


def test_each_condition_has_its_search_and_ablations_take_the_winner(new_lab):
    lab = new_lab(conditions=TWO, search={"trials": 3}, ablations=["deep"], baselines=["prior"])
    results, jobs = run(lab)
    assert results.complete
    assert len(results.plan.searches) == 2
    for full, deep, prior in zip(*[iter(results.finals)] * 3, strict=True):
        assert deep.params == full.params | {"depth": 3}
        digests = [
            [j.fold_digest for j in jobs if j.record.key in a.keys] for a in (full, deep, prior)
        ]
        assert digests[0] == digests[1] == digests[2]
        order = [job.record.key for job in jobs]
        assert max(map(order.index, full.keys)) < min(map(order.index, deep.keys))
    scores = list(results.scores(results.finals[0], "ap").values())
    row = results.summary.iloc[0]
    assert (row["ap.mean"], row["ap.std"]) == pytest.approx(
        (np.mean(scores), np.std(scores, ddof=1))
    )


def test_only_final_trials_see_test_rows_and_keep_models(new_lab):
    lab = new_lab(search={"trials": 2}, sensitivity={"g": {"y": [1, 5]}}, ablations=["deep"])
    results, _ = run(lab)
    for trial, record in results.recorded:
        assert bool(record.test) == ("predictions.npz" in record.files) == (trial.stage == "final")
    assert [r.key for _, r in results.recorded if r.has_model] == results.finals[0].keys[:1]


def test_search_only_scores_no_test_row_and_the_next_run_goes_on(new_lab):
    lab = new_lab(search={"trials": 3}, baselines=["prior"])
    results, jobs = run(lab, search_only=True)
    assert {job.record.stage for job in jobs} == {"search"}
    assert (results.searches_complete, results.complete) == (True, False)
    assert {job.record.stage for job in run(lab)[1]} == {"final"}


def test_search_at_serves_every_condition_and_baselines_get_the_same_budget(new_lab):
    rivals = [{"rival": {"method": "toy_method:Toy", "params": {"y": 9}}}]
    rivals += [{"fixed": {"method": "toy_method:Toy", "search": None}}]
    lab = new_lab(
        conditions=TWO, search={"trials": 3, "at": {"view_missing": 0.2}}, baselines=rivals
    )
    results, _ = run(lab)
    searches = [(s.method, s.condition, s.budget) for s in results.plan.searches]
    assert searches == [(method, Condition(0.2), 3) for method in ("toy_method:Toy", "rival")]
    assert results.finals[0].params == results.finals[3].params


def test_a_candidate_on_several_folds_is_ranked_by_its_mean_and_never_pruned(new_lab):
    results, _ = run(new_lab(search={"trials": 10, "folds": 2}))
    table = results.trials.query("stage == 'search'")
    assert list(table["status"]) == ["complete"] * 20
    assert results.finals[0].winner == table.groupby("candidate")["val.ap"].mean().idxmax()


def test_retuned_ablations_search_all_but_what_they_set(new_lab):
    space = {"x": {"low": 0, "high": 1}, "depth": {"low": 1, "high": 2}}
    lab = new_lab(
        search={"trials": 2, "space": space, "retune_ablations": True}, ablations=["deep"]
    )
    results, _ = run(lab)
    full, deep = results.plan.searches
    assert (list(full.space), list(deep.space), deep.params) == (
        ["depth", "x"],
        ["x"],
        {"depth": 3},
    )
    assert (
        results.finals[1].params["x"]
        == results.candidates[deep.id][results.finals[1].winner].point["x"]
    )


def test_a_short_search_of_a_ratio_gives_conditions_the_nearest_point_of_its_front(new_lab):
    space = {"x": {"low": 0, "high": 1}, "view_missing": {"low": 0, "high": 0.6}}
    rival = {"rival": {"method": "toy_method:Toy"}}
    results, _ = run(
        new_lab(conditions=TWO, search={"trials": 9, "space": space}, baselines=[rival])
    )
    frontier, *others = results.plan.searches
    assert [search.condition.view_missing for search in others] == [0, 0.4]
    candidate_results = results.candidate_results(frontier)
    assert {s.status for s in candidate_results} == {"complete"}
    pairs = {
        s.candidate.number: (s.score, s.candidate.condition.view_missing) for s in candidate_results
    }
    assert {ratio for _, ratio in pairs.values()} <= {step / 20 for step in range(13)}
    best = [
        n
        for n, p in pairs.items()
        if not any(q != p and q[0] >= p[0] and q[1] >= p[1] for q in pairs.values())
    ]
    assert sorted(s.candidate.number for s in pareto_front(frontier, candidate_results)) == best
    assert len(best) > 1
    for config in results.finals[::2]:
        gaps = {n: round(abs(pairs[n][1] - config.condition.view_missing), 9) for n in best}
        assert config.winner == min(best, key=lambda n: (gaps[n], -pairs[n][0]))


def test_params_from_takes_another_studys_winners(new_lab):
    lab = new_lab(params={"y": 7}, search={"trials": 3})
    with pytest.raises(lmvcat.InputError, match="No study named 'study'"):
        run(lab, {"name": "later", "params_from": "study"})
    first, _ = run(lab)
    overrides = {"name": "later", "params_from": "study", "params": {}, "conditions": TWO}
    later, jobs = run(lab, overrides)
    assert [config.params for config in later.finals] == [first.finals[0].params] * 2
    assert {job.record.stage for job in jobs} == {"final"}


def test_only_and_a_data_sets_own_settings(new_lab):
    second = {
        "path": "data.npz",
        "name": "b",
        "params": {"y": 3},
        "conditions": {"label_missing": 0.5},
    }
    ablations = [{"deep": {"only": {"view_missing": 0.4}}}]
    ablations += [{"typo": {"params": {"y": 2}, "only": {"dataset": "c"}}}]
    baselines = [{"prior": {"only": {"dataset": "b"}}}]
    lab = new_lab(
        dataset=["data.npz", second], conditions=TWO, ablations=ablations, baselines=baselines
    )
    plan = prepare(lab).planner.plan
    assert [(c.dataset, str(c.condition), c.variant, c.params.get("y")) for c in plan.configs] == [
        ("data", "0 / 0 / 0.7", "full", 1),
        ("data", "0.4 / 0 / 0.7", "full", 1),
        ("data", "0.4 / 0 / 0.7", "deep", 1),
        ("b", "0 / 0.5 / 0.7", "full", 3),
        ("b", "0 / 0.5 / 0.7", "full", None),
    ]
    (remark,) = remarks(load_study(lab.file, {}), plan)
    assert "'typo' matches no data set" in remark


def write_fold_file(lab, monkeypatch):
    name = "f_MaskRatios_0.5_LabelMaskRatio_0.75_TraindataRatio_0.7.mat"
    command = ["lmvcat", "folds", str(lab.folder / "data.npz"), "--out", str(lab.folder / name)]
    monkeypatch.setattr("sys.argv", [*command, "view_missing=0.5", "label_missing=0.25"])
    with pytest.raises(SystemExit, match="0"):
        main()
    return name


def test_a_fold_file_sets_the_folds_and_the_condition(new_lab, monkeypatch):
    lab = new_lab(conditions={"view_missing": 0.5, "label_missing": 0.25})
    seeded, _ = run(lab)
    folds = {"file": write_fold_file(lab, monkeypatch), "count": 2}
    lab.edit(name="from file", conditions=None, folds=folds)
    assert run(lab)[0].summary.equals(seeded.summary)


def test_equal_variants_and_repeated_points_are_trained_once(new_lab):
    search = {"trials": 6, "sampler": "random", "space": {"x": {"choices": [0.1, 0.3]}}}
    results, jobs = run(new_lab(search=search, ablations=[{"same": {"params": {"y": 1}}}]))
    assert [job.record.stage for job in jobs] == ["search"] * 2 + ["final"] * 2
    assert results.complete
    assert len(results.trials) == 6 + 2 + 2
    assert results.finals[0].winner == points(results).index({"x": results.finals[0].params["x"]})


def test_a_grid_lists_each_point_once(new_lab):
    space = {"x": {"low": 0.1, "high": 0.35, "step": 0.1}, "depth": {"choices": [1, 2]}}
    results, _ = run(new_lab(search={"sampler": "grid", "trials": 50, "space": space}))
    assert points(results) == [{"depth": d, "x": x} for d in (1, 2) for x in (0.1, 0.2, 0.3)]


@pytest.mark.parametrize(
    ("sampler", "pruner"), [("tpe", "median"), ("tpe", "hyperband"), ("random", "none")]
)
def test_fault_02_a_search_in_steps_equals_one_in_one_go(new_lab, sampler, pruner):
    lab = new_lab(params={"epochs": 9}, search={"sampler": sampler, "pruner": pruner})
    for trials in (5, 12, 16):
        in_steps, _ = run(lab, {"search.trials": trials})
    in_one_go, _ = run(lab, {"search.trials": 16, "name": "other"})
    assert points(in_steps) == points(in_one_go)
    assert len({point["x"] for point in points(in_steps)}) == 16
    assert list(in_steps.trials["status"]) == list(in_one_go.trials["status"])
    assert ("pruned" in set(in_steps.trials["status"])) == (pruner != "none")


def test_fault_15_test_labels_hidden_labels_and_absent_views_decide_nothing(new_lab, monkeypatch):
    tiny = {"width": 8, "embedding_width": 8, "feedforward_width": 8, "epochs": 3, "device": "cpu"}
    grid = {"sampler": "grid", "space": {"alpha": {"choices": [0, 1, 10]}}}
    lab = new_lab(method="lmvcat", params=tiny, search=grid)
    # From a file, since seeded label masks are drawn class by class and so move with the labels.
    lab.edit(folds={"file": write_fold_file(lab, monkeypatch), "count": 1})
    before, _ = run(lab)

    data = lmvcat.load_dataset(lab.folder / "data.npz")
    layout = lmvcat.make_fold(data, view_missing=0.5, label_missing=0.25).layout
    unseen = ~layout.label_mask
    unseen[layout.test_rows] = True
    data.labels[unseen] = 1 - data.labels[unseen]
    for view, present in zip(data.views, layout.view_mask.T, strict=True):
        view[~present] = 99
    save_dataset(data, lab.folder / "data.npz")
    after, _ = run(lab)

    assert after.finals[0].keys != before.finals[0].keys
    assert after.finals[0].params == before.finals[0].params
    assert list(after.trials["val.ap"]) == list(before.trials["val.ap"])
    folders = [results.store.trial_folder(results.finals[0].keys[0]) for results in (before, after)]
    assert len({(folder / "model/weights.safetensors").read_bytes() for folder in folders}) == 1
    assert after.summary["ap.mean"][0] != before.summary["ap.mean"][0]

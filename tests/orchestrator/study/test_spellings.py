from tests.orchestrator.in_process import prepare


def test_either_spelling_plans_the_same_trials(new_lab):
    lab = new_lab(method="dm2l", folds=1)

    def planned(width, zscore, never):
        lab.edit(
            params={"scaling": zscore},
            search={"space": {width: {"low": 1, "high": 2}, "patience": {"choices": [never, 3]}}},
            sensitivity={"grid": {width: [3], "scaling": [zscore]}},
            baselines={"plain": {"method": "dm2l", "params": {width: 4, "patience": never}}},
        )
        coordinator = prepare(lab)
        plan, resolve = coordinator.planner.plan, coordinator.keys.resolve
        configs = [resolve(c.method, c.base | c.overrides)[1] for c in plan.configs]
        return [search.id for search in plan.searches], configs

    searches, configs = planned("width", "standard", 0)
    assert [config["width"] for config in configs] in ([0.7, 3, 4], [0.7, 4, 3])
    assert planned("width", "zscore", None) == (searches, configs)

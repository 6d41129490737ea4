"""Which candidate a condition takes from a search over missing ratios."""

import json
from unittest import mock

from orchestrator.records.migrate import Folder, upgraded
from orchestrator.search import winners
from tests.orchestrator.in_process import run

SPACE = {"x": {"low": 0, "high": 1}, "view_missing": {"low": 0, "high": 0.6}}


def test_a_search_that_a_release_finished_keeps_its_winners_until_it_is_extended(new_lab):
    conditions = {"view_missing": [0, 0.2, 0.4, 0.6]}
    lab = new_lab(conditions=conditions, folds=1, search={"trials": 12, "space": SPACE})
    with mock.patch.object(winners, "MIN_FOR_SURROGATE", 99):  # the releases had no surrogate
        released, _ = run(lab)
    (search,) = released.plan.searches
    surrogate = winners.surrogate_of(search, released.candidate_results(search))
    preferred = [surrogate.best_at(vars(config.condition))[0] for config in released.finals]
    assert [r.candidate.number for r in preferred] != [c.winner for c in released.finals]
    for result in released.candidate_results(search):
        name = f"trials/{result.candidate.keys[0]}/record.json"
        stored = json.loads((lab.store.folder / name).read_text()) | {"format": 1}
        migrated = upgraded(name, stored, Folder(lambda _: None, lambda _: []))
        (lab.store.folder / name).write_text(json.dumps(migrated))
    assert run(lab)[1] == []

    extended, _ = run(lab, {"search.trials": 13})
    (search,) = extended.plan.searches
    surrogate = winners.surrogate_of(search, extended.candidate_results(search))
    for config in extended.finals:
        assert config.winner == surrogate.best_at(vars(config.condition))[0].candidate.number
    assert run(lab, {"search.trials": 13})[1] == []

"""optuna.db follows the store, and Optuna reads them as if it had written them."""

import optuna

from orchestrator.search import optuna_studies
from orchestrator.search.optuna_file import update_optuna_file
from tests.orchestrator.search.made_up import X, hill, searched


def facts(study):
    names = "number", "state", "values", "params", "distributions", "user_attrs"
    more = "intermediate_values", "datetime_start", "datetime_complete"
    return [{name: getattr(trial, name) for name in (*names, *more)} for trial in study.trials]


def test_it_has_the_trials_that_optuna_would_write_and_is_written_only_after_a_change(
    new_lab, monkeypatch
):
    lab = new_lab(search={"trials": 9, "space": X | {"quirk": {"choices": ["a", "b"]}}})

    def score(record):
        return {2: None, 7: 0.01}.get(record.candidate, hill(record))  # one fails, one is pruned

    update_optuna_file(searched(lab, score))
    update_optuna_file(results := searched(lab, score, overrides={"search.trials": 12}))
    with monkeypatch.context() as patch:
        patch.setattr(optuna_studies, "sqlite_file", None)  # a call would fail
        update_optuna_file(results)

    stored = optuna.load_study(study_name=None, storage=f"sqlite:///{lab.store.folder}/optuna.db")
    by_optuna = optuna.create_study(storage=f"sqlite:///{lab.folder}/own.db", direction="maximize")
    by_optuna.add_trials(optuna_studies.optuna_study(results, results.plan.searches[0]).trials)
    assert facts(stored) == facts(by_optuna)
    assert {trial.state.name for trial in stored.trials} == {"COMPLETE", "PRUNED", "FAIL"}

    update_optuna_file(searched(lab, score, overrides={"search.trials": 3}))
    stored = optuna.load_study(study_name=None, storage=f"sqlite:///{lab.store.folder}/optuna.db")
    assert len(stored.trials) == 3

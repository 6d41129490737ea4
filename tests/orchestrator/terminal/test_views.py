"""What the terminal says of a search."""

from lmvcat.data.folds import Condition
from orchestrator.terminal.display import Display
from orchestrator.terminal.views import progress
from tests.orchestrator.report.support import MadeUp


def test_a_search_over_ratios_names_its_front_and_then_each_conditions_winner(tmp_path, capsys):
    study = MadeUp(tmp_path)
    points = [{"view_missing": 0.0, "alpha": 0.1}, {"view_missing": 0.6, "alpha": 0.9}]
    search = study.search(points, [0.9, 0.4])

    def said():
        Display().say(progress(study.results(), None))
        return [line.strip() for line in capsys.readouterr().out.splitlines()[1:]]

    assert said() == ["2 candidate(s) on the Pareto front for toy any / 0.5 / 0.7, lmvcat"]
    for number, ratio in enumerate((0.1, 0.5)):
        won = {"search": search, "winner": number, "point": points[number]}
        study.config([0.5], condition=Condition(ratio, 0.5, 0.7), **won)
    assert said() == [
        "candidate 0 is chosen for toy 0.1 / 0.5 / 0.7, lmvcat (alpha 0.1)",
        "candidate 1 is chosen for toy 0.5 / 0.5 / 0.7, lmvcat (alpha 0.9)",
    ]

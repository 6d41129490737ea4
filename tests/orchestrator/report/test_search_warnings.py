"""The report's warnings about winners."""

import pytest

from orchestrator.report import findings
from orchestrator.report.joining import joined
from orchestrator.report.search_warnings import search_warnings
from tests.orchestrator.search.made_up import X, hill, searched


@pytest.mark.parametrize(
    ("axis", "top", "words"),
    [
        ({"choices": [0.1, 0.2, 0.4]}, 0.5, "x at the upper end, 0.4"),
        ({"low": 0.2, "high": 0.8, "step": 0.2}, 0, "x at the lower end, 0.2"),
        ({"low": 0.2, "high": 0.8, "step": 0.2}, 0.4, None),
        ({"low": 0, "high": 0.8, "step": 0.2}, 0, None),
        ({"choices": [0.1, 0.2]}, 0.5, None),
    ],
)
def test_a_winner_at_an_edge(new_lab, axis, top, words):
    lab = new_lab(search={"sampler": "grid", "space": {"x": axis}})
    results = searched(lab, lambda record: hill(record, top))
    warnings = [sentence for sentence in findings(results) if "edge" in sentence]
    assert [words in sentence for sentence in warnings] == ([True] if words else [])


@pytest.mark.parametrize(
    ("gain", "confirm", "words"),
    [
        (
            0.01,
            0,
            "0.010 in validation AP, where one setting's score has a standard deviation of 0.014",
        ),
        (0.01, 2, "standard deviation of 0.071"),
        (0.02, 0, None),
        (-0.01, 0, "nothing better than the defaults"),
    ],
)
def test_a_gain_below_the_noise(new_lab, gain, confirm, words):
    space = {"x": {"choices": [0.5, 0.6]}}
    lab = new_lab(search={"sampler": "gp", "trials": 2, "confirm": confirm, "space": space})

    def score(record):
        return 0.5 + gain * (record.params["x"] > 0.5) + record.fold / 50 + record.seed // 1000 / 10

    warnings = search_warnings(joined(searched(lab, score, search_only=False)))
    assert [words in sentence for sentence in warnings] == ([True] if words else [])


def test_a_shared_search_is_named_also_after_its_partners_have_gone(new_lab):
    search = {"sampler": "gp", "share": True, "trials": 2, "space": X}
    lab = new_lab(conditions={"view_missing": [0, 0.3]}, search=search)
    assert "was shared between conditions" in next(search_warnings(joined(searched(lab, hill))))
    lab.edit(conditions={"view_missing": 0.3})
    assert "may have been shared" in next(search_warnings(joined(searched(lab, hill))))

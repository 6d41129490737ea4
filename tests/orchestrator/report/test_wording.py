"""How names are written in sentences."""

import pytest

from orchestrator.report.wording import listing


@pytest.mark.parametrize(
    ("names", "text"),
    [
        (["A", "B (small, wide)", "C"], "A, B (small, wide) and C"),
        (["A", "A, searched", "B"], "A; A, searched; and B"),
        (["A", "A, searched"], "A and A, searched"),
    ],
)
def test_a_name_with_a_comma_stays_one_item_of_a_list(names, text):
    assert listing(names) == text

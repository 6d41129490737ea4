"""The rows of the Search view: one run for each complete candidate."""

from orchestrator.records.candidates import CandidateResult
from orchestrator.records.formats import Plan, Search
from orchestrator.records.results import Trial
from orchestrator.tracking import layout
from orchestrator.tracking.layout import Heading

SEARCH_TAG = "candidate_of"  # the identity of its search's run
ORDER_TAG = "lmvcat.order"
WINNER_TAG = "winner"


def winners(plan: Plan) -> set[tuple[str | None, int | None]]:
    """Each search that has ended, with its winner's number."""
    return {(won.search, won.winner) for config in plan.configs for won in config.winners.values()}


def row_tags(parent: Heading, result: CandidateResult, is_winner: bool) -> dict[str, str | None]:
    """A view sorts by one key, and the best score need not be the winner's alone."""
    if result.score is None:
        return {}
    score = layout.order_text(round(result.score, 12))
    order = f"{is_winner:d} {score} {999_999 - result.candidate.number:06d}"
    return {
        SEARCH_TAG: parent.identity,
        ORDER_TAG: order,
        WINNER_TAG: "true" if is_winner else None,
    }


def identity(parent: Heading, number: int) -> str:
    return f"{parent.identity}/candidate {number}"


def heading(parent: Heading, search: Search, result: CandidateResult) -> Heading:
    """Head a candidate's run, in a search on several folds. On one, its trial is its row."""
    candidate = result.candidate
    first = layout.trial_heading(parent, Trial(candidate.keys[0], search, 0, candidate))
    params = {name: value for name, value in first.params.items() if name != "fold"}
    tags = {k: v for k, v in first.tags.items() if k not in ("fold", "stage", "trial_key")}
    name = first.name.replace(
        f"candidate {candidate.number} fold 0", f"candidate {candidate.number}"
    )
    return Heading(identity(parent, candidate.number), name, params, tags | {"kind": "candidate"})

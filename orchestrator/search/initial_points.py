"""How a search starts, before its sampler has results to go by."""

import math

from orchestrator.records.formats import Search
from orchestrator.records.results import Results

# Neither may depend on the budget, or an extended search would differ from a straight one.
TPE_INITIAL = 8
GP_INITIAL = 4  # of one search
GP_SHARED_INITIAL = 12  # of all that share their results, which need no more among them


def count_initial(search: Search, pool_size: int, shared: int = GP_SHARED_INITIAL) -> int:
    """Count the first candidates, which are chosen with no regard to results."""
    if search.sampler == "gp":
        return 1 + min(GP_INITIAL, math.ceil(shared / pool_size))
    return TPE_INITIAL if search.sampler == "tpe" else search.budget


def recorded_initial(results: Results, search: Search, pool_size: int) -> int:
    """Count them for a stored search, whose records may name another number of shared ones."""
    usual = count_initial(search, pool_size)
    for number, candidate in sorted(results.candidates[search.id].items()):
        record = results.records.get(candidate.keys[0])
        shared = record and record.shared_initial_points
        if shared and count_initial(search, pool_size, shared) <= number < usual:
            return number
    return usual

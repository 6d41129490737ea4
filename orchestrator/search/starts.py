"""How a search starts, before its sampler has results to go by."""

import math

from orchestrator.records.formats import Search
from orchestrator.records.results import Results

# Neither may depend on the budget, or an extended search would differ from a straight one.
TPE_RANDOM_STARTS = 8
GP_STARTS = 4  # of one search
GP_SHARED_STARTS = 12  # of all that share their results, which need no more among them
_EARLIER_RELEASE = "0.1.0"


def count_unguided(search: Search, pool_size: int) -> int:
    """How many of its first candidates are chosen with no regard to results."""
    if search.sampler == "gp":
        return 1 + min(GP_STARTS, math.ceil(GP_SHARED_STARTS / pool_size))
    return TPE_RANDOM_STARTS if search.sampler == "tpe" else search.budget


def recorded_unguided(results: Results, search: Search, pool_size: int) -> int:
    """The same of a stored search. Before 0.2.0, all that share had four starts among them."""
    earlier = 1 + math.ceil(GP_STARTS / pool_size)
    if search.sampler == "gp" and (first := results.candidates[search.id].get(earlier)):
        record = results.records.get(first.keys[0])
        if record and record.versions.get("lmvcat") == _EARLIER_RELEASE:
            return earlier
    return count_unguided(search, pool_size)

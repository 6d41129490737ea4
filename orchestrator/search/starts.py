"""How a search starts, before its sampler has results to go by."""

import math

from orchestrator.records.formats import Search

# Neither may depend on the budget, or an extended search would differ from a straight one.
TPE_RANDOM_STARTS = 8
GP_SPREAD_STARTS = 4  # of all the searches that share their results


def count_unguided(search: Search, pool_size: int) -> int:
    """How many of its first candidates are chosen with no regard to results."""
    if search.sampler == "gp":
        return 1 + math.ceil(GP_SPREAD_STARTS / pool_size)
    return TPE_RANDOM_STARTS if search.sampler == "tpe" else search.budget

"""A released path. The contract is in lmvcat.contract.method."""

from lmvcat.contract.method import EpochCallback, Method, Neutral, NotInKey, deciding_params

__all__ = ["EpochCallback", "Method", "Neutral", "NotInKey", "deciding_params"]

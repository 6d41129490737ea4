"""A released path."""

from lmvcat.methods.lmvcat.method import LMVCAT
from lmvcat.methods.lmvcat.params import Params

__all__ = ["LMVCAT", "Params"]

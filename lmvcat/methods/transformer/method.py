"""A released path."""

from lmvcat.methods.lmvcat.method import LMVCAT, Params

__all__ = ["LMVCAT", "Params"]

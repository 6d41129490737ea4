"""A released path."""

from orchestrator.records.results import Results

__all__ = ["Results"]

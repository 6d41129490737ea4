"""The Method contract, and saved models."""

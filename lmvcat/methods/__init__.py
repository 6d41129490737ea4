"""The Method contract, its registry and the built-in methods."""

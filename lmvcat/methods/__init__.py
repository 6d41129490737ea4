"""The registry, and every built-in method."""

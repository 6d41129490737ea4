"""The terminal's view of a study."""

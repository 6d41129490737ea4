"""The deep comparison methods."""

"""The work behind each `lmvcat` command."""

"""One file for each format, and the rules that they share."""

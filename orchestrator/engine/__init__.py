"""One trial, and the ways to run many."""

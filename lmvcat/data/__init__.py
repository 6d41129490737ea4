"""Data sets, their readers, folds and scaling."""

"""LMVCAT as a Method: its parameters, its batches and its training."""

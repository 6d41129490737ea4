"""Samplers, pruners, winners, and Optuna's file."""

"""Measures what a run computes, so that `--fix` can compare two runs."""

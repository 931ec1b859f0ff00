"""Runs the entries, in one process or several, and merges and reuses their results."""

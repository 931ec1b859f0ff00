"""The tests. Their folders mirror the source; README.md describes the rest."""

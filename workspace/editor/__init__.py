"""The files that are open in an editor."""

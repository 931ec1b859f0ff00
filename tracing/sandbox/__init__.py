"""Keeps a traced program from changing the user's files, and ends all its processes."""

"""Rewrites of a line that the user names, whether or not a fault was seen there."""

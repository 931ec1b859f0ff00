"""Runs inside the traced program: Python 3.8+, the standard library and torch 2.x, nothing of inplacefix.

It reports what it sees as events, plain dicts that `tracing/recording.py` reads.
"""

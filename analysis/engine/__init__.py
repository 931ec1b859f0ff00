"""Python's semantics on abstract values. What the outside does is asked of `outside.py`."""

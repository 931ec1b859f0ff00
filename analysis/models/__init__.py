"""What code outside the project does: one file or folder a library, found by `registry.py`."""

"""A Jupyter notebook as one Python text, and back."""

"""`trace --fix`: tries repairs, and keeps those that new runs bear out."""

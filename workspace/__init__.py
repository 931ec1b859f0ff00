"""Everything between the user's files and the analysis: loading, repairing, reporting and writing."""

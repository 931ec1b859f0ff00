"""Which scripts and functions are run, and the caller that stands in for one out of sight."""

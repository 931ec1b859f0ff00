"""What only `migrate` needs: the era, the facts of values, the survey of environments and its rules."""

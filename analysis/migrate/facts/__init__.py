"""Works out each value's library, dtype, rank and layout beside a run, for the legacy rules."""

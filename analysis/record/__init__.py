"""What one run of an entry leaves behind, and the questions that can be asked of it."""

"""From paths to texts, and from edited texts back to bytes and patches."""

"""From a recording to findings on the user's lines."""

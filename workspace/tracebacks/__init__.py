"""From a log with one of autograd's errors to a symptom, and from the analysis back to an answer."""

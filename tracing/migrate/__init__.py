"""`trace --fix --legacy`: runs tell the legacy rules what reading cannot."""

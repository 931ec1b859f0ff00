"""Makes repairs, and keeps those that a new analysis confirms."""

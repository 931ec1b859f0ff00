"""Disturbs the fixtures and the generated programs. The default repair must stay right, or be withheld."""

"""What each command does once `app.py` or `main.py` has read its arguments."""

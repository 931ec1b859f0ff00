"""Redirects what the program writes, and follows it into the programs that it starts."""

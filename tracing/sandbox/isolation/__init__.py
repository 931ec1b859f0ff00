"""The process between the command and the program, and what the operating system adds to containment.

It runs as a top-level package, and imports only the standard library.
"""

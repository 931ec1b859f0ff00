"""Follows environments through a program, for `migrate`.

A survey is a run of the engine with other aims: it takes every branch once, and knows gym but not torch.
"""

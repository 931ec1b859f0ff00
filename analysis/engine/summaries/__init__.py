"""Summaries: a call that left nothing behind but its result and its graph is not followed a second time.

`signature.py` says when two calls are alike, and `premises.py` whether what the first one read still holds.
`learning.py` makes a summary from the record of a call, with its graph made small by `condensing.py`.
`replay.py` adds it to the record again. `store.py` decides between these.
"""

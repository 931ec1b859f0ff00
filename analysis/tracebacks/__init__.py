"""Uses a traceback as evidence: it steers runs along the frames, and tells which fault they are about.

Nothing here makes a repair safe.
"""

"""Comparison of two runs: the first stage and pass at which they part, and what that does to ops and memory.

It diffs the final IR of each stage in turn. Read `comparison.py` first, and then `by_stage.py`. `call_changes.py` also
explains the misses of jit's cache to a capture.
"""

"""Source attribution: which line, scope or pass is behind an op, and the sums of bytes or seconds by line.

Where XLA's metadata is missing or wrong, a dataflow walk finds a better line. Start at `figures.py`.
"""

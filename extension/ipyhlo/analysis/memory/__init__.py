"""Peak memory: XLA's buffer assignment, combined with a liveness analysis of the scheduled HLO.

Start at `peak_memory.py`. The liveness analysis itself is in `ir/hlo/liveness.py`.
"""

"""Blame: which passes make a compiled result differ from that of the call without jit, and at which line.

Passes are switched off in trials, by delta debugging and bisection, until the results agree. Read `blame.py` first.
"""

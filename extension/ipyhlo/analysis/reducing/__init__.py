"""Test-case reduction: cut a program down for as long as it keeps its fault.

It is delta debugging over passes, options, ops and shapes, repeated to a fixed point. Read `reduction.py` first.
"""

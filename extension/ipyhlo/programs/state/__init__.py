"""Snapshot and rollback of the user's objects, so that tracing leaves no leaked tracer in them.

A breadth-first walk copies what a call can reach. Start at `guard.py`; `bulk.py` is its fast path for long collections.
"""

"""Capture: record every compile that running code asks for, and explain each of jit's cache misses.

A hook on JAX's compile function tells its observers of each compile. Start at `compiles.py`, the public API. The hook
leads through `watching.py`, which makes a record, to `ledger.py`, which compares it with the earlier ones.
"""

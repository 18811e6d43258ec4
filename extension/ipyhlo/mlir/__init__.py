"""What runs on an MLIR module: passes, one at a time, and the queries and edits that analyses need.

Most of it runs in a worker, so nothing here imports JAX. Read `pass_manager.py` first.
"""

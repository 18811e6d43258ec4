"""The pass pipeline: which MLIR passes the options stand for, and users' own passes. Read `plan.py` first."""

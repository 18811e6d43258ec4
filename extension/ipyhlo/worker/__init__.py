"""Process isolation: the worker processes in which compilers run, since ordinary programs can abort MLIR and XLA.

A call is a remote procedure call, pickled over pipes. Start at `client.py`, which keeps the pools of workers. The
functions that run in a worker are with their subjects, such as `runtime` and `mlir`.
"""

"""The processes that compile.

Ordinary programs can abort MLIR and XLA, so the kernel only traces and lowers. `client` starts the workers and calls
into them, `main` is their loop, and the other modules hold the functions that run there.
"""

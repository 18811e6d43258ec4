"""The worker's side of XLA: compiling a job, running it, and profiling it by tracing.

Start at `job.py`, then `compiler.py`. The kernel's side of a compile is in `xla`.
"""

"""Tracing: turn a call, or a notebook cell, into a jaxpr without running it.

JAX traces by abstract interpretation. This package picks what to give jax.jit, so that the program is the one that the
user's own call compiles. Start at `call.py`, or for a cell at `cell.py`. Both give the `TracedProgram` of `traced.py`.
"""

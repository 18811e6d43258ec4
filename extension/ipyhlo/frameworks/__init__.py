"""Adapters for the libraries that stand between the user and jax.jit: Flax NNX, Equinox and Keras.

Each adapter says how its library wraps jit, and which of its objects a call may write to. An adapter is loaded only
once the user has imported its library. Start at `adapter.py`. A new one is a file here and a row in `table.py`.
"""

"""A facade over all private jaxlib API. Start at `bindings.py`.

It stands apart from jax_private so that a worker need not import jax, which would triple its start-up time.
"""

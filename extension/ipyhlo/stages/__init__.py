"""The stages of the compiler's pipeline, from jaxpr to machine code. Each runs on demand, and yields its steps.

A stage is a plugin: a file that defines a Stage, which `table.py` discovers. Start at `stage.py`, then `hlo.py`.
"""

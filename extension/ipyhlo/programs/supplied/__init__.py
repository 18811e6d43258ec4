"""Programs that the user supplies as IR: MLIR or HLO text, bytecode, or an exported function.

An island parser finds the modules among prose and logs, and the compilers parse those. Read `text.py` first.
"""

"""A linter for compiled programs. Rules look for waste, and a remedy is offered only after a trial compile.

Differential testing checks that the MLIR passes keep the result. Start at `table.py`.
"""

"""An interpreter for jaxprs, which runs a traced function one op at a time for blame and the NaN search.

A jaxpr is lowered to a tape of instructions, and a register machine runs that in a worker. Read `tape.py` first.
"""

"""IR as data: line-based parsers that read each language into one op model, a dataflow graph in SSA form.

Read `model.py` first. `hlo` analyses XLA's IR, `diff` compares two listings, and `graph` draws the difference.
"""

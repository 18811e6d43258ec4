"""A step's dataflow graph, with its changes marked, in Graphviz's layered layout. Read `drawing.py` first."""

"""XLA's HLO: its parser, and dataflow, liveness and cost analysis. Read `parser.py` first, then `dataflow.py`."""

"""Communication in a sharded program: how each value is sharded, and which op needs each collective.

Both are read from the HLO before and after XLA's SPMD partitioner. Start at `collectives.py`.
"""

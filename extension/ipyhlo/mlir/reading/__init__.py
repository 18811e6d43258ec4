"""The parsing of MLIR and HLO that a user supplies, with upgrades of older syntax. Read `reading.py` first."""

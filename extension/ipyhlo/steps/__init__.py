"""The record of a compile: each step, with content-addressed snapshots of its IR. Read `node.py` first."""

"""The .ipyhlo file format for runs and captures, which docs/reference/formats.md describes. Nothing here imports JAX.

A file is typed JSON and content-addressed texts, in one zstd frame. Read `schema.py` first, then `archive.py`.
"""

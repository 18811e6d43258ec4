"""XLA's dump folders, and the steps that can be rebuilt from them.

The files' names are replayed as events: a pass starts, dumps, and ends. Read `dump_folder.py` first.
"""

"""The structural diff of two listings: graph matching by value numbering. Read `alignment.py`, then `matching.py`."""

"""The rules, one to a file. Each matches a pattern in a compilation; `gathers.py` is a short example."""

"""The options: one declarative table, and their parsing and printing as people spell them. Read `table.py` first."""

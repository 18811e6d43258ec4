"""The kernel's answers to the browser's questions: pass lists, texts, diffs, graphs and comparisons.

Each is a function of a session and a question. Start at `table.py`, which pairs them. Panels are in `../panels`.
"""

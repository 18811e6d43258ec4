"""Plain HTML and text that stand in for the explorer on GitHub, in nbconvert and in a terminal.

Start at `static_view.py`.
"""

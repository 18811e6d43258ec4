"""Analyses of a compilation, with one folder for each subject that a user asks about.

`answer.py` is how a result prints, and `trials.py` is how an analysis compiles a variant of the program.
"""

"""Differential testing of two compilations: how far apart their results are, and where their values first part.

Rounding is told from a fault by perturbing the inputs. Inner values are seen by instrumenting both modules. Read
`distances.py` first, and then `first_difference.py`.
"""

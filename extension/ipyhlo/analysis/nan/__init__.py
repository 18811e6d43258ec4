"""The search for the op that made a NaN or an infinity.

NaNs are traced by taint propagation, element by element, as the interpreter runs the jaxpr. Read `first_nan.py` first.
"""

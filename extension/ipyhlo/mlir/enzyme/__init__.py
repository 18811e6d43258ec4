"""Enzyme's rewrite patterns and passes, with guards against wrong results. Read `enzyme_opt.py` first."""

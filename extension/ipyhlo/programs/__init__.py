"""A Program is what ipyhlo compiles or shows. It comes from a trace, supplied IR, a dump folder or a stored file.

Callers test its capability flags, not its class. Read `program.py` first, then `capabilities.py` and `loading.py`.
"""

"""The kernel's side of a compile by XLA: the job that goes to a worker, and the steps made of what comes back.

The steps come from parsing XLA's log and dumps while it compiles. Start at `compiling.py`.
"""

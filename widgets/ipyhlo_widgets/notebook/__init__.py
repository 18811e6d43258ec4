"""The explorer as a live widget: putting it in a cell's output, and serving its questions on threads.

Start at `output.py` for IPython, and at `hosts.py` for any other host.
"""

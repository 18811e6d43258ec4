"""Time by op and by line: measured with the profiler where the program can run, or estimated by a roofline model.

Start at `profile.py`, which chooses between `measuring.py` and `roofline.py`.
"""

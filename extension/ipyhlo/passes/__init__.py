"""Which passes to run: pipeline strings, the plan that options stand for, users' own passes, and their names."""

"""The checks that look for algebraic structure. `check.py` makes the runs, and tries each in turn."""

"""The checks of the leakage audit. Each takes what a party saw, and returns evidence.

`compare.py` runs the statistical checks: it tests the `features.py` of each series with `two_sample.py`, and
then tries `joint.py`. The other checks stand alone. Throughout, `alpha` is the chance of a false alarm that a
check may spend.
"""

"""Reductions, classifiers, rounding to integers, and evaluation."""

"""Holding out subjects, so that a setting can be judged on examples that a model has not seen."""

import numpy as np

from ..examples.examples import Examples
from ..examples.folds import balanced_folds

FOLDS = 5
ENOUGH_ROWS = 2000


def holdouts(examples: Examples) -> list[np.ndarray]:
    """Return disjoint masks of rows to hold out in turn, until they cover ENOUGH_ROWS or all the examples.

    A subject is held out whole. One whose absence would leave a class with no example is never held out.
    """
    labels, subjects = examples.answers, examples.subjects
    count = max(FOLDS, len(labels) // ENOUGH_ROWS)
    folds = balanced_folds(labels, subjects, count, np.random.default_rng(0))
    masks = []
    for fold in range(count):
        held = folds == fold
        would_empty_class = ~np.isin(labels, labels[~held])
        held &= ~np.isin(subjects, subjects[would_empty_class])
        if held.any():
            masks.append(held)
        if np.sum(masks) >= 0.9 * ENOUGH_ROWS:
            break
    return masks

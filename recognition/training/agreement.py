"""Measuring an integer plan against the floating-point model that it was rounded from."""

import numpy as np

from ...protocol.plan.plan import Plan

WANTED = 0.995
"""The share of inputs on which the two should give the same answer."""
NEARNESS = 0.1
VALUE_TOLERANCE = 0.02
"""Numeric answers agree if they differ by less than this share of the card's range."""
BUDGET = 400_000_000
"""The multiplications that one measurement may take, which is about half a second."""
CALL_WORK = 30_000


def sample(count: int, work: int, fewest: int, most: int) -> np.ndarray:
    """Choose from `fewest` to `most` of `count` rows: fewer if answering each takes much `work`."""
    size = min(count, most, max(BUDGET // 2 // (work + CALL_WORK), fewest))
    return np.random.default_rng(0).permutation(count)[:size]


def nearby(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return a new point near each row, as the inputs to come will be.

    Half move a little towards one of the `others`. The rest take one column's value from it, so that whole
    numbers stay whole and distances that tie still do.
    """
    random = np.random.default_rng(1)
    partners, points = others[random.integers(len(others), size=len(rows))], rows.astype(float)
    points[::2] += NEARNESS * random.random((len(points[::2]), 1)) * (partners[::2] - points[::2])
    swapped = np.arange(1, len(points), 2)
    columns = random.integers(rows.shape[1], size=len(swapped))
    points[swapped, columns] = partners[swapped, columns]
    return points


def matches(plan: Plan, vectors: np.ndarray, expected: np.ndarray, tolerance: float = 0) -> np.ndarray:
    """Say for each vector whether the plan gives the expected class, or values within the tolerance."""
    given = np.array(plan.evaluate_many(vectors))
    return abs(given - expected.reshape(given.shape)).max(axis=1) <= tolerance

"""Measuring an integer plan against the floating-point model that it was rounded from."""

import numpy as np

from ...protocol.plan.plan import Plan

WANTED = 0.995
"""The two should give the same answer on this share of inputs."""
NEARNESS = 0.1
VALUE_TOLERANCE = 0.02
"""Numeric answers agree if they differ by less than this share of the card's range."""
BUDGET = 400_000_000
"""One measurement may take this many multiplications, which is about half a second."""
CALL_WORK = 30_000
"""Any answer takes at least as long as this many multiplications."""


def sample(count: int, work: int, fewest: int, most: int) -> np.ndarray:
    """Choose from `fewest` to `most` of `count` rows: fewer if answering each takes much `work`."""
    affordable = BUDGET // 2 // (work + CALL_WORK)  # half is for the rows, and half for points near them
    size = min(count, most, max(affordable, fewest))
    return np.random.default_rng(0).permutation(count)[:size]


def nearby(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return a new point near each row, as the inputs to come will be.

    Half move a little towards one of the `others`. The rest take one column's value from it, so that whole
    numbers stay whole and distances that tie still do.
    """
    random = np.random.default_rng(1)
    partners = others[random.integers(len(others), size=len(rows))]
    points = rows.astype(float)
    moved = np.arange(0, len(points), 2)
    points[moved] += NEARNESS * random.random((len(moved), 1)) * (partners[moved] - points[moved])
    swapped = np.arange(1, len(points), 2)
    columns = random.integers(rows.shape[1], size=len(swapped))
    points[swapped, columns] = partners[swapped, columns]
    return points


def matches(plan: Plan, vectors: np.ndarray, expected: np.ndarray, tolerance: float = 0) -> np.ndarray:
    """Say for each vector whether the plan gives the expected class, or values within the tolerance."""
    given = np.array(plan.evaluate_many(vectors))
    return abs(given - expected.reshape(given.shape)).max(axis=1) <= tolerance

"""Choosing a column's public range from the bulk of its values, so that no one record shows in it."""

import numpy as np

OUTLIER_DISTANCE = 8
"""A value is an outlier when it lies this many widths of the middle 90% beyond them."""
FEWEST_TO_TRIM = 6
BLOCK_COLUMNS = 256
ROUND_STEPS = np.array([1, 2, 2.5, 5, 10])


def public_range(
    samples: np.ndarray, margin: float = 1, *, tails: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's low and high bound, `margin` times the values' span beyond them, rounded outwards.

    The least and the greatest value never count. Nor do outliers, unless `tails` asks for them.
    """
    starts = range(0, samples.shape[1], BLOCK_COLUMNS)  # blocks keep the sorted copies small
    blocks = [_trimmed_extremes(samples[:, start : start + BLOCK_COLUMNS], tails) for start in starts]
    least, greatest = np.concatenate(blocks, axis=1)
    span = greatest - least
    varies = span > 0
    # A constant column borrows the usual span of the others.
    span[~varies] = np.median(span[varies]) if varies.any() else 1
    unit = 2 ** np.floor(np.log2(span * margin) - 1)
    low, high = least - margin * span, greatest + margin * span
    return np.floor(low / unit) * unit, np.ceil(high / unit) * unit


def middle_and_spread(values: np.ndarray) -> tuple[float, float]:
    """Return about the median of a column, and a power of two near the usual distance from it.

    The middle is a multiple of the spread, so that it quotes no record.
    """
    median = np.median(values)
    distances = abs(values - median)[values != median]
    spread = 2 ** np.floor(np.log2(np.median(distances))) if len(distances) > 2 else 1.0
    return np.rint(median / spread) * spread, spread


def round_step(least: np.ndarray) -> np.ndarray:
    """Return the next step up that divides a power of ten, so that short decimals lie exactly on levels."""
    power = 10 ** np.floor(np.log10(least))
    return power * ROUND_STEPS[np.searchsorted(ROUND_STEPS[:-1], least / power)]


def _trimmed_extremes(samples: np.ndarray, tails: bool) -> np.ndarray:
    """Return a row of each column's least value that counts, and a row of its greatest."""
    ordered = np.sort(samples, axis=0).astype(float)
    if len(ordered) < FEWEST_TO_TRIM:
        return ordered[[0, -1]]
    ordered = ordered[1:-1]
    if not tails:
        tail_length = len(ordered) // 20
        low, high = ordered[tail_length], ordered[-1 - tail_length]
        reach = np.where(high > low, OUTLIER_DISTANCE * (high - low), np.inf)
        is_outlier = (ordered < low - reach) | (ordered > high + reach)
        ordered = np.where(is_outlier, low, ordered)
    return np.array([ordered.min(axis=0), ordered.max(axis=0)])

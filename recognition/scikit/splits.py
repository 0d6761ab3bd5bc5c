"""Comparing an estimator's features with thresholds, as comparisons of integers."""

from typing import Any, NamedTuple

import numpy as np

from ...protocol.plan.operations.maps import MAX_LEVELS
from ...protocol.plan.value import public
from ..data.queries import narrow
from ..data.ranges import public_range
from .source import FRACTION_BITS, Source

MOST_DIGITS = 8
PROBING_ERROR = 1e-12
MOST_DISTINCT = 0.9
"""A column is taken to be discrete if no more than this share of its values are distinct."""


class Tests(NamedTuple):
    """Each test is `values[position] > level`. Where `reversed`, the original test gives the opposite."""

    positions: np.ndarray
    levels: np.ndarray
    reversed: np.ndarray


class Splits:
    """Turns tests of the form `feature > threshold` into tests on integer `values` of a client's vector.

    Most features follow one of the client's numbers, and are tested on it. A number that may be missing
    appears twice more among the values, with a missing one as the lowest level and as the highest, so that
    each test can send it either way. Features that mix inputs, as PCA's do, come last. The estimator
    compares features as floats of the type `precision`.
    """

    def __init__(self, source: Source, precision: type) -> None:
        self._source, self._front, self._precision, coding = source, source.front, precision, source.coding
        self._gaps = np.searchsorted(coding.numeric, [gap.column for gap in coding.gaps]).astype(int)
        self._flags = len(coding.numeric) + np.arange(len(coding.gaps))
        self._follow_features()
        mixes_numbers = self._mixing[:, : len(coding.numeric)].any()
        self.grid = next(source.grids(MAX_LEVELS)) if mixes_numbers else source.order_grid()
        self.top = self.grid.inputs.levels - 1
        self.length = coding.length + 2 * len(self._gaps) + len(self._mixed)
        if len(self._mixed):
            self._low, high = public_range(self._front(source.samples)[:, self._mixed], tails=True)
            self._scale = self.top / (high - self._low)

    def values(self, x: Any) -> Any:
        """Return what the tests read, for a client's vector."""
        parts = [x]
        if len(self._gaps):
            numbers, missing = x[public(self._gaps)], x[public(self._flags)] > public(0)
            parts += [np.where(missing, public(level), numbers) for level in (0, self.top)]
        if len(self._mixed):
            factors = self._scale * 2**FRACTION_BITS
            weights = narrow(self._mixing * np.array(self.grid.inputs.step) * factors[:, None])
            offsets = narrow((self.grid.origin[self._mixed] - self._low) * factors)
            parts.append(np.clip((weights @ x + offsets) >> FRACTION_BITS, public(0), public(self.top)))
        return np.concatenate(parts) if len(parts) > 1 else x

    def tests(self, features: np.ndarray, thresholds: np.ndarray, missing_above: np.ndarray) -> Tests:
        """Convert some tests. `missing_above` is the outcome of each for NaN."""
        count = len(features)
        tests = Tests(np.zeros(count, int), np.zeros(count, int), np.zeros(count, bool))
        order = np.argsort(features, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(features[order])) + 1) if count else ():
            converted = self._on_feature(int(features[group[0]]), thresholds[group], missing_above[group])
            for array, part in zip(tests, converted, strict=True):
                array[group] = part
        return tests

    def _follow_features(self) -> None:
        """Find the value that each feature follows, its slope, and what it is when that value is missing."""
        front = self._front
        if front.stretch is not None:
            self._positions, self._slopes = np.arange(len(front.stretch)), front.stretch
            self._imputed, self._mixed, self._mixing = front.offsets, np.zeros(0, int), np.zeros((0, 0))
            return
        matrix, fills = front.matrix.copy(), np.array([gap.fill for gap in front.coding.gaps])
        # An imputed number reads its own flag too, and still follows one column.
        own_flags = np.where(matrix[:, self._gaps] != 0, matrix[:, self._flags], 0)
        self._imputed = front.offsets + matrix[:, self._gaps] @ fills + own_flags.sum(axis=1)
        matrix[:, self._flags] -= own_flags
        self._positions = abs(matrix).argmax(axis=1)
        self._slopes = matrix[np.arange(len(matrix)), self._positions]
        self._mixed = np.flatnonzero(np.count_nonzero(matrix, axis=1) > 1)
        self._mixing = front.matrix[self._mixed]

    def _on_feature(self, feature: int, thresholds: np.ndarray, missing_above: np.ndarray) -> tuple[Any, ...]:
        """Return the fields of `Tests` for the tests on one feature."""
        position, slope = self._positions[feature], self._slopes[feature]
        if not slope:  # no level is above the top, so `reversed` alone gives the outcome
            return 0, self.top, self._front.offsets[feature] > thresholds
        if feature in self._mixed:
            rank = np.searchsorted(self._mixed, feature)
            # With the nearest level, a category's code that equals a threshold is not above it.
            levels = np.rint((thresholds - self._low[rank]) * self._scale[rank])
            return self.length - len(self._mixed) + rank, levels.clip(0, self.top - 1), False

        # An infinite threshold is a tree's way to part the missing values from all the others.
        finite = np.isfinite(thresholds)
        levels = self._last_levels(feature, np.where(finite, thresholds, 0)).clip(0, self.top - 1)
        if position not in self._gaps:
            return position, np.where(finite, levels, self.top), finite & (slope < 0)
        gap = np.searchsorted(self._gaps, position)
        if not self._front.keeps_missing[feature]:
            missing_above = np.asarray(self._imputed[feature], self._precision) > thresholds
        copies = self._source.coding.length + gap + np.where(missing_above == (slope > 0), len(self._gaps), 0)
        return np.where(finite, copies, self._flags[gap]), np.where(finite, levels, 0), finite & (slope < 0)

    def _last_levels(self, feature: int, thresholds: np.ndarray) -> np.ndarray:
        """Return the last level before each threshold.

        The level that holds a threshold could go either way. It goes as the likeliest number in it does,
        since in a discrete column a threshold often lies within rounding error of a value that occurs.
        """
        position, slope, offset = (
            self._positions[feature],
            self._slopes[feature],
            self._front.offsets[feature],
        )
        # A threshold may equal a feature's value, which the probed front gives only to rounding error.
        thresholds = thresholds + PROBING_ERROR * (abs(thresholds) + abs(offset))
        cuts = (thresholds - offset) / slope
        exact = self.grid.inputs.level_of(cuts, position)
        last, holding = np.floor(exact), np.rint(exact)
        for numbers in self._likely_numbers(position, cuts):
            beyond = ((numbers * slope + offset).astype(self._precision) > thresholds) == (slope > 0)
            inside = np.rint(self.grid.inputs.level_of(numbers, position)) == holding
            last = np.where(inside, np.where(beyond, holding - 1, holding), last)
        return last

    def _likely_numbers(self, position: int, cuts: np.ndarray) -> list[np.ndarray]:
        """Return numbers near the cuts that a client may send, the likeliest last."""
        column = self._source.samples[:, position]
        seen = np.unique(column)
        after = np.searchsorted(seen, cuts)
        below, above = seen[np.maximum(after - 1, 0)], seen[np.minimum(after, len(seen) - 1)]
        if len(seen) > MOST_DISTINCT * len(column):
            return [below, above]
        units = 10 ** (np.floor(np.log10(self.grid.inputs.step[position])) + np.arange(MOST_DIGITS))
        return [*(np.rint(cuts / unit) * unit for unit in units), (below + above) / 2, below, above]

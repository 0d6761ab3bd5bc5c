"""Turning comparisons of an estimator's features with thresholds into comparisons of integers."""

from typing import Any, NamedTuple

import numpy as np

from ...protocol.plan.operations.maps import MAX_LEVELS
from ...protocol.plan.value import public
from ..data.queries import narrow
from ..data.ranges import public_range
from .grid import FRACTION_BITS
from .preprocessing import Preprocessing
from .quantizer import Quantizer

MOST_DIGITS = 8
PROBING_ERROR = 1e-12
MOST_DISTINCT = 0.9
"""A column is taken to be discrete if no more than this share of its values are distinct."""


class Comparisons(NamedTuple):
    """Each comparison is `operands[position] > level`. A `negated` one is the original's opposite."""

    positions: np.ndarray
    levels: np.ndarray
    negated: np.ndarray


class _Dependence(NamedTuple):
    """Most features depend on a single value, at their entry in `positions`, with their entry in `slopes`.

    `imputed` holds each feature when its value is missing. `mixed` lists the features that depend on several
    values, as PCA's do, and `mixing` has their rows of weights.
    """

    positions: np.ndarray
    slopes: np.ndarray
    imputed: np.ndarray
    mixed: np.ndarray
    mixing: np.ndarray


class Comparator:
    """A comparator turns `feature > threshold` into a comparison of one of its integer `operands`.

    The operands are, in this order:

    1. the client's levels, which serve every feature that depends on a single value;
    2. the numbers that may be missing, with a missing one at the lowest level;
    3. the same numbers with a missing one at the `top` level, so that a comparison can send it either way;
    4. the features that mix several values.

    The estimator itself compares features as floats of the type `precision`.
    """

    def __init__(self, quantizer: Quantizer, precision: type) -> None:
        coding = quantizer.coding
        self._values = quantizer.values
        self._preprocessing = quantizer.preprocessing
        self._precision = precision
        # These are the positions, among the values, of the numbers that may be missing and of their flags.
        self._gaps = np.searchsorted(coding.numeric, [gap.column for gap in coding.gaps]).astype(int)
        self._gap_flags = len(coding.numeric) + np.arange(len(coding.gaps))
        self._dependence = _find_dependence(self._preprocessing, self._gaps, self._gap_flags)
        mixed = self._dependence.mixed

        # A tapered grid is not linear, so its numbers cannot be added up.
        mixes_numbers = self._dependence.mixing[:, : len(coding.numeric)].any()
        self.grid = next(quantizer.grids(MAX_LEVELS)) if mixes_numbers else quantizer.tapered_grid()
        self.top = self.grid.inputs.levels - 1

        self._missing_low_start = coding.length
        self._missing_high_start = self._missing_low_start + len(self._gaps)
        self._mixed_start = self._missing_high_start + len(self._gaps)
        self.operand_count = self._mixed_start + len(mixed)
        if len(mixed):
            self._mixed_low, high = public_range(self._preprocessing(self._values)[:, mixed], tails=True)
            self._mixed_scale = self.top / (high - self._mixed_low)

    def operands(self, x: Any) -> Any:
        """Return the integers that the comparisons read, for a client's levels."""
        parts = [x]
        if len(self._gaps):
            numbers, missing = x[public(self._gaps)], x[public(self._gap_flags)] > public(0)
            parts += [np.where(missing, public(0), numbers), np.where(missing, public(self.top), numbers)]
        if len(self._dependence.mixed):
            parts.append(self._mixed_levels(x))
        return np.concatenate(parts) if len(parts) > 1 else x

    def convert(self, features: np.ndarray, thresholds: np.ndarray, missing_above: np.ndarray) -> Comparisons:
        """Convert each `feature > threshold`, whose outcome for NaN is given in `missing_above`."""
        count = len(features)
        result = Comparisons(np.zeros(count, int), np.zeros(count, int), np.zeros(count, bool))
        order = np.argsort(features, kind="stable")
        distinct, starts = np.unique(features[order], return_index=True)
        for feature, group in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
            part = self._convert_on_feature(feature, thresholds[group], missing_above[group])
            result.positions[group], result.levels[group], result.negated[group] = part
        return result

    def _mixed_levels(self, x: Any) -> Any:
        factors = self._mixed_scale * 2**FRACTION_BITS
        weights = narrow(self._dependence.mixing * np.array(self.grid.inputs.step) * factors[:, None])
        offsets = narrow((self.grid.origin[self._dependence.mixed] - self._mixed_low) * factors)
        return np.clip((weights @ x + offsets) >> FRACTION_BITS, public(0), public(self.top))

    def _convert_on_feature(
        self, feature: int, thresholds: np.ndarray, missing_above: np.ndarray
    ) -> Comparisons:
        """Convert comparisons that all read one feature. A field that they share may be a single value."""
        dependence = self._dependence
        position, slope = dependence.positions[feature], dependence.slopes[feature]
        if slope == 0:  # no level is above the top, so `negated` alone gives the constant outcome
            outcomes = self._preprocessing.offsets[feature] > thresholds
            return Comparisons(np.array(0), np.array(self.top), outcomes)
        if feature in dependence.mixed:
            rank = np.searchsorted(dependence.mixed, feature)
            # With the nearest level, a category's code that equals a threshold is not above it.
            levels = np.rint((thresholds - self._mixed_low[rank]) * self._mixed_scale[rank])
            operand = np.array(self._mixed_start + rank)
            return Comparisons(operand, levels.clip(0, self.top - 1), np.array(False))

        # An infinite threshold is a tree's way to separate the missing values from all the others.
        finite = np.isfinite(thresholds)
        levels = self._last_levels_below(feature, np.where(finite, thresholds, 0)).clip(0, self.top - 1)
        negated = finite & (slope < 0)
        if position not in self._gaps:
            return Comparisons(position, np.where(finite, levels, self.top), negated)

        gap = np.searchsorted(self._gaps, position)
        if not self._preprocessing.keeps_missing[feature]:
            missing_above = np.asarray(dependence.imputed[feature], self._precision) > thresholds
        missing_is_high = missing_above == (slope > 0)
        copies = np.where(missing_is_high, self._missing_high_start, self._missing_low_start) + gap
        positions = np.where(finite, copies, self._gap_flags[gap])
        return Comparisons(positions, np.where(finite, levels, 0), negated)

    def _last_levels_below(self, feature: int, thresholds: np.ndarray) -> np.ndarray:
        """Return the last level before each threshold.

        The level that holds a threshold could go either way. It goes as the likeliest number in it does,
        since in a discrete column a threshold often lies within rounding error of a value that occurs.
        """
        position, slope = self._dependence.positions[feature], self._dependence.slopes[feature]
        offset = self._preprocessing.offsets[feature]
        # A threshold may equal a feature's value, which probing gives only to rounding error.
        thresholds = thresholds + PROBING_ERROR * (abs(thresholds) + abs(offset))
        cuts = (thresholds - offset) / slope
        exact = self.grid.inputs.level_of(cuts, position)
        last, holding = np.floor(exact), np.rint(exact)
        for numbers in self._likely_numbers(position, cuts):
            is_above = (numbers * slope + offset).astype(self._precision) > thresholds
            is_past_cut = is_above == (slope > 0)
            in_holding_level = np.rint(self.grid.inputs.level_of(numbers, position)) == holding
            last = np.where(in_holding_level, np.where(is_past_cut, holding - 1, holding), last)
        return last

    def _likely_numbers(self, position: int, cuts: np.ndarray) -> list[np.ndarray]:
        """Return numbers near the cuts that a client may send, the likeliest last."""
        column = self._values[:, position]
        seen = np.unique(column)
        after = np.searchsorted(seen, cuts)
        below, above = seen[np.maximum(after - 1, 0)], seen[np.minimum(after, len(seen) - 1)]
        if len(seen) > MOST_DISTINCT * len(column):
            return [below, above]
        powers_of_ten = 10 ** (np.floor(np.log10(self.grid.inputs.step[position])) + np.arange(MOST_DIGITS))
        round_numbers = [np.rint(cuts / power) * power for power in powers_of_ten]
        return [*round_numbers, (below + above) / 2, below, above]


def _find_dependence(preprocessing: Preprocessing, gaps: np.ndarray, gap_flags: np.ndarray) -> _Dependence:
    scales = preprocessing.scales
    if scales is not None:
        none_mixed = np.zeros(0, int)
        return _Dependence(
            np.arange(len(scales)), scales, preprocessing.offsets, none_mixed, np.zeros((0, 0))
        )
    matrix = preprocessing.matrix.copy()
    fills = np.array([gap.fill for gap in preprocessing.coding.gaps])
    # An imputed number has a weight on its own flag too, and still counts as depending on one value.
    own_flag_weights = np.where(matrix[:, gaps] != 0, matrix[:, gap_flags], 0)
    imputed = preprocessing.offsets + matrix[:, gaps] @ fills + own_flag_weights.sum(axis=1)
    matrix[:, gap_flags] -= own_flag_weights
    positions = abs(matrix).argmax(axis=1)
    slopes = matrix[np.arange(len(matrix)), positions]
    mixed = np.flatnonzero(np.count_nonzero(matrix, axis=1) > 1)
    return _Dependence(positions, slopes, imputed, mixed, preprocessing.matrix[mixed])

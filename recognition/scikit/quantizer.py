"""Choosing ever finer roundings of the user's rows, for a family of estimators to convert on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from msgspec import UNSET, structs

from ...protocol.plan.operations.maps import MAX_LEVELS
from ..data.coding import Coding
from ..data.ranges import middle_and_spread
from ..data.vectors import FINEST_LEVELS, Vectors
from .grid import Grid
from .preprocessing import Preprocessing, Transform

USUAL_LEVELS = 4096
FINENESSES = (1, 4, 16, 64, 256)
WIDE_MARGIN = 32
"""As a last resort, each column's range reaches this many times its span beyond the rows."""
WIDE_FINENESSES = (16, 256)
LEAST_REACH, MOST_REACH = 3, 14
"""A tapered grid covers from sinh(3) to sinh(14) times a column's spread, on each side of its middle."""


@dataclass(frozen=True)
class Quantizer:
    """A quantizer makes grids that suit the `values` of the user's rows.

    A client makes those values from its `columns` by the `coding`, and `preprocessing` takes them on to the
    estimator. `levels` and `limits` fix the rounding, if they are given. Otherwise a column's range reaches
    `margin` times its span beyond the rows.
    """

    values: np.ndarray
    preprocessing: Preprocessing
    coding: Coding
    columns: tuple[str, ...] = ()
    levels: int | None = None
    limits: tuple[float, float] | None = None
    margin: float = 1

    def followed_by(self, step: Transform) -> "Quantizer":
        """Return a quantizer whose preprocessing ends with one more affine step."""
        return replace(self, preprocessing=self.preprocessing.followed_by(step))

    def grids(
        self, first_levels: int = USUAL_LEVELS, *, one_step: bool = False, round_steps: bool = False
    ) -> Iterator[Grid]:
        """Yield ever finer grids. The keywords are those of `Vectors.covering`.

        A grid that clips far values is followed by one whose ranges take in the long tails. Those still
        ignore each column's most extreme value, so if that is clipped, some much wider grids come last.
        """

        def covering(levels: int, margin: float, *, tails: bool) -> Vectors:
            if not self.coding.numeric:
                return self._with_flags(Vectors((), (), levels))
            inputs = Vectors.covering(
                self._numbers,
                levels,
                limits=self.limits,
                one_step=one_step,
                round_steps=round_steps,
                tails=tails,
                margin=margin,
            )
            return self._with_flags(inputs)

        level_counts = dict(zip(FINENESSES, self._level_counts(first_levels), strict=True))
        still_clipped = False
        for fineness, levels in level_counts.items():
            inputs = covering(levels, self.margin, tails=False)
            yield self._grid(inputs, fineness)
            if inputs.clipped:
                with_tails = covering(levels, self.margin, tails=True)
                still_clipped = bool(with_tails.clipped)
                if with_tails != inputs:
                    yield self._grid(with_tails, fineness)
        if still_clipped:
            # The margin is fixed, so the card does not show how far the extreme value lies.
            for fineness in WIDE_FINENESSES:
                wide = covering(level_counts[fineness], WIDE_MARGIN, tails=True)
                yield self._grid(wide, fineness)

    def tapered_grid(self) -> Grid:
        """Return one fine grid for a model that only compares each number with thresholds.

        It follows from the rows alone, so it shows nothing of the model. Its levels widen away from each
        column's middle, which suits long tails and outliers, and no number is out of its range.
        """
        if self.levels or self.limits:
            return next(self.grids(MAX_LEVELS))
        numbers = self._numbers
        middles, spreads = np.array([middle_and_spread(column) for column in numbers.T]).reshape(-1, 2).T
        # The levels reach e times as far as the second farthest row, so that no one record shows.
        two_farthest = np.sort(abs(numbers - middles) / spreads, axis=0)[-2:]
        reach = np.ceil(np.arcsinh(two_farthest[0]) + 1).clip(LEAST_REACH, MOST_REACH)
        taper = FINEST_LEVELS / 2 / reach
        step = spreads / taper
        low = middles - step * (FINEST_LEVELS // 2)
        inputs = Vectors(
            tuple(low.tolist()), tuple(step.tolist()), FINEST_LEVELS, taper=tuple(taper.tolist())
        )
        return self._grid(self._with_flags(inputs), fineness=1)

    @property
    def _numbers(self) -> np.ndarray:
        """The values that are not flags."""
        return self.values[:, : len(self.coding.numeric)]

    def _level_counts(self, first: int) -> Iterator[int]:
        """Yield the number of levels for each of the `FINENESSES`."""
        most = MAX_LEVELS
        for fineness in FINENESSES:
            levels = self.levels or min(first * fineness, most)
            yield levels
            if levels == most:
                most -= most // 8  # another grid as fine may separate the few rows that this one does not

    def _grid(self, inputs: Vectors, fineness: int) -> Grid:
        return Grid(inputs, fineness, self.preprocessing, inputs.rounded(self.values))

    def _with_flags(self, inputs: Vectors) -> Vectors:
        """Complete a rounding of the numbers with the names, the coding and the flags.

        A flag is sent as the first level or the last.
        """
        flags = self.coding.length - len(self.coding.numeric)
        is_plain = self.coding == Coding(self.coding.width)
        return structs.replace(
            inputs,
            low=inputs.low + (0.0,) * flags,
            step=inputs.step + (1 / (inputs.levels - 1),) * flags,
            columns=self.columns,
            coding=UNSET if is_plain else self.coding,
        )

"""What a family of estimators is given to convert with: the user's rows, and ever finer roundings of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET, structs

from ...protocol.plan.maps import Affine
from ...protocol.plan.operations.maps import MAX_LEVELS
from ..data.coding import Coding
from ..data.queries import narrow
from ..data.ranges import middle_and_spread
from ..data.vectors import FINEST_LEVELS, Vectors
from ..training import integers
from .front import Front

USUAL_LEVELS = 4096
FINENESSES = (1, 4, 16, 64, 256)
FRACTION_BITS = 20
REACHES = (3, 14)
"""The levels of an `order_grid` cover from sinh(3) to sinh(14) times a column's spread, on each side."""
Function = Callable[[Any], Any]
"""A NumPy function of a client's vector, which `trace` can make a plan of."""


class Candidate(NamedTuple):
    """One conversion of an estimator.

    With a `scale`, the function gives integers n that stand for low + n / scale. They are a regressor's
    outputs, or a classifier's score for each class, of which the first greatest wins. With none, the
    function gives the position of the class itself. A regressor's scale and low are public.

    `work` estimates the multiplications in one answer. `caveat` is a cause of disagreement that is the
    family's own, and `remedy` says how to make its numbers narrower. Both are for error messages.
    """

    inputs: Vectors
    function: Function
    work: int
    scale: float | np.ndarray | None = None
    low: float | np.ndarray = 0.0
    caveat: str = ""
    remedy: str = "scale its inputs, or lower `levels`"


def power_of_two(least: Any) -> Any:
    """Round up to a power of two, which says little of the secrets that the number came from."""
    return 2.0 ** np.ceil(np.log2(least))


def applied(affine: Affine | None, x: Any) -> Any:
    """Return an integer map of x, or x itself if there is no map."""
    return x if affine is None else affine.matrix @ x + affine.offsets


@dataclass(frozen=True)
class Grid:
    """One rounding of the inputs. Weights should be rounded `fineness` times more finely than usual."""

    inputs: Vectors
    fineness: int
    front: Front
    rows: np.ndarray

    @cached_property
    def origin(self) -> np.ndarray:
        """The features when every input is at level 0."""
        return self.front(np.array(self.inputs.low))

    @cached_property
    def units(self) -> np.ndarray:
        """How far one level moves each feature, if the front only stretches."""
        return self.front.after(np.array(self.inputs.step))

    def on_levels(self, weights: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a linear map of the features as the same map of the levels, still in floating point."""
        return self.front.after(weights) * np.array(self.inputs.step), offsets + weights @ self.origin

    def affine(self, weights: np.ndarray, offsets: np.ndarray) -> Affine:
        """Return some multiple of linear scores of the features, as an integer map of the levels."""
        return integers.linear(*self.on_levels(weights, offsets), self.rows, None, self.fineness)

    def features(self, bits: int, centre: np.ndarray | float = 0.0) -> tuple[Function, float]:
        """Return a function that gives scale·(features − centre) in at most so many bits, and that scale."""
        is_matrix = self.front.stretch is None
        slopes = self.front.matrix * np.array(self.inputs.step) if is_matrix else self.units
        start = self.origin - centre
        reach = abs(start) + self.inputs.levels * (abs(slopes).sum(axis=1) if is_matrix else slopes)
        scale = 2**bits / reach.max()
        weights, offsets = (narrow(part * scale * 2**FRACTION_BITS) for part in (slopes, start + 0.5 / scale))
        return lambda x: ((weights @ x if is_matrix else weights * x) + offsets) >> FRACTION_BITS, scale

    def in_levels(self, points: np.ndarray) -> np.ndarray:
        """Return rows of features as a client would send them, if the front only stretches."""
        return narrow(((points - self.origin) / self.units).clip(0, self.inputs.levels - 1))

    def embedded(self, points: np.ndarray) -> tuple[Affine | None, float, np.ndarray]:
        """Place rows of features among the integers, keeping the shape of distances.

        Return the projection that takes a query there, if one is needed, the factor by which distances grow,
        and the points.
        """
        if self.front.even:
            return None, 1 / self.units[0], self.in_levels(points)
        directions = self.front.matrix * np.array(self.inputs.step)
        if self.front.stretch is not None:
            points = self.origin + self.units * self.in_levels(points)
        projection, scale = integers.projection(
            directions, self.rows, self.inputs.levels, None, self.fineness
        )
        centre = self.origin + directions @ np.rint(self.rows.mean(axis=0))
        return projection, scale, narrow(scale * (points - centre))


@dataclass(frozen=True)
class Source:
    """The values of the user's rows, how a client makes them, and the steps from there to the estimator.

    `levels` and `limits` fix the rounding, if they are given.
    """

    samples: np.ndarray
    front: Front
    coding: Coding
    columns: tuple[str, ...] = ()
    levels: int | None = None
    limits: tuple[float, float] | None = None

    def grids(
        self,
        first: int = USUAL_LEVELS,
        most: int = MAX_LEVELS,
        *,
        one_step: bool = False,
        round_steps: bool = False,
    ) -> Iterator[Grid]:
        """Yield ever finer roundings, from `first` levels to at `most` so many. See `Vectors.covering`.

        Where far values are clipped, each is followed by one whose ranges take in the long tails.
        """
        most = min(most, MAX_LEVELS)
        for fineness in FINENESSES:
            levels, tried = self.levels or min(first * fineness, most), None
            if levels == most:
                most -= most // 8  # another grid as fine may part the few rows that this one does not
            for tails in False, True:
                inputs = self._covering(levels, one_step=one_step, round_steps=round_steps, tails=tails)
                if inputs != tried:
                    yield Grid(inputs, fineness, self.front, inputs.rounded(self.samples))
                if not inputs.clipped:
                    break
                tried = inputs

    def order_grid(self) -> Grid:
        """Return one fine rounding for a model that only compares each number with thresholds.

        It follows from the rows alone, so it shows nothing of the model. Its levels widen away from each
        column's middle, which suits long tails and outliers, and no number is out of its range.
        """
        if self.levels or self.limits:
            return next(self.grids(MAX_LEVELS))
        numbers = self.samples[:, : len(self.coding.numeric)]
        middles, spreads = np.array([middle_and_spread(column) for column in numbers.T]).reshape(-1, 2).T
        # The levels reach e times as far as the second farthest row, so that no one record shows.
        farthest = np.sort(abs(numbers - middles) / spreads, axis=0)[-2:][0]
        taper = FINEST_LEVELS / 2 / np.ceil(np.arcsinh(farthest) + 1).clip(*REACHES)
        step = spreads / taper
        low = middles - step * (FINEST_LEVELS // 2)
        inputs = Vectors(
            tuple(low.tolist()), tuple(step.tolist()), FINEST_LEVELS, taper=tuple(taper.tolist())
        )
        inputs = self._completed(inputs)
        return Grid(inputs, 1, self.front, inputs.rounded(self.samples))

    def _covering(self, levels: int, *, one_step: bool, round_steps: bool, tails: bool) -> Vectors:
        numbers = self.samples[:, : len(self.coding.numeric)]
        if not numbers.size:
            return self._completed(Vectors((), (), levels))
        inputs = Vectors.covering(
            numbers, levels, limits=self.limits, one_step=one_step, round_steps=round_steps, tails=tails
        )
        return self._completed(inputs)

    def _completed(self, inputs: Vectors) -> Vectors:
        """Add the names and the coding to a rounding of the numbers. A flag is the first or last level."""
        flags = self.coding.length - len(self.coding.numeric)
        return structs.replace(
            inputs,
            low=inputs.low + (0.0,) * flags,
            step=inputs.step + (1 / (inputs.levels - 1),) * flags,
            columns=self.columns,
            coding=UNSET if self.coding == Coding(self.coding.width) else self.coding,
        )

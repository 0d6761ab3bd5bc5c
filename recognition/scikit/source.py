"""What a family of estimators is given to convert with: the user's rows, and ever finer roundings of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...protocol.plan.maps import Affine
from ...protocol.plan.operations.maps import MAX_LEVELS
from ...protocol.plan.plan import Plan
from ..data.queries import narrow
from ..data.vectors import Vectors
from ..training import integers
from .front import Front

USUAL_LEVELS = 4096
FINENESSES = (1, 4, 16, 64, 256)


class Candidate(NamedTuple):
    """One conversion of an estimator.

    `work` estimates the multiplications in one answer. `caveat` is a cause of disagreement that is the
    family's own, for the message if no candidate is good enough.
    """

    inputs: Vectors
    plan: Plan
    work: int
    caveat: str = ""


@dataclass(frozen=True)
class Grid:
    """One rounding of the inputs. Weights should be rounded `fineness` times more finely than usual."""

    inputs: Vectors
    fineness: int
    front: Front
    rows: np.ndarray

    @cached_property
    def origin(self) -> np.ndarray:
        """What the classifier sees when every input is at level 0."""
        return self.front(np.array(self.inputs.low))

    @cached_property
    def units(self) -> np.ndarray:
        """The length of a level in each column as the classifier sees it, if the front only stretches."""
        return self.front.after(np.array(self.inputs.step))

    def affine(self, weights: np.ndarray, offsets: np.ndarray) -> Affine:
        """Return linear scores of the classifier's input as an integer map of the levels."""
        on_levels = self.front.after(weights) * np.array(self.inputs.step)
        return integers.linear(on_levels, offsets + weights @ self.origin, self.rows, None, self.fineness)

    def in_levels(self, points: np.ndarray) -> np.ndarray:
        """Return points of the classifier's input as a client sends them, if the front only stretches."""
        return narrow(((points - self.origin) / self.units).clip(0, self.inputs.levels - 1))

    def embedded(self, points: np.ndarray) -> tuple[Affine | None, float, np.ndarray]:
        """Place points of the classifier's input among the integers, keeping the shape of distances.

        Return the projection that takes a query there, if one is needed, the factor by which distances grow,
        and the points.
        """
        if self.front.even:
            return None, 1 / self.units[0], self.in_levels(points)
        if self.front.stretch is None:
            directions = self.front.matrix * np.array(self.inputs.step)
        else:
            directions, points = np.diag(self.units), self.origin + self.units * self.in_levels(points)
        projection, scale = integers.projection(
            directions, self.rows, self.inputs.levels, None, self.fineness
        )
        centre = self.origin + directions @ np.rint(self.rows.mean(axis=0))
        return projection, scale, narrow(scale * (points - centre))


@dataclass(frozen=True)
class Source:
    """The user's rows, the steps before the classifier, and the levels and range if the user fixed them."""

    samples: np.ndarray
    columns: tuple[str, ...]
    front: Front
    levels: int | None
    limits: tuple[float, float] | None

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
                inputs = Vectors.covering(
                    self.samples,
                    levels,
                    self.columns,
                    limits=self.limits,
                    one_step=one_step,
                    round_steps=round_steps,
                    tails=tails,
                )
                if inputs != tried:
                    yield Grid(inputs, fineness, self.front, inputs.rounded(self.samples))
                if not inputs.clipped:
                    break
                tried = inputs

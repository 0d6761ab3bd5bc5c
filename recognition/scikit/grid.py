"""Rewriting an estimator's weights and examples, which are about features, in terms of a client's levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...protocol.plan.maps import Affine
from ..data.queries import narrow
from ..data.vectors import Vectors
from ..training import integers
from .candidate import Function
from .preprocessing import Preprocessing

FRACTION_BITS = 20
"""Fixed-point weights have this many bits after the point."""


class Embedding(NamedTuple):
    """Examples are placed at integer `points`, whose distances are `scale` times those of their features.

    The `projection` takes a query's levels to the same space. It is None if they are already there.
    """

    projection: Affine | None
    scale: float
    points: np.ndarray


@dataclass(frozen=True)
class Grid:
    """A grid is one rounding of the `inputs`, with the user's `rows` as its levels.

    Weights should be rounded `fineness` times more finely than usual.
    """

    inputs: Vectors
    fineness: int
    preprocessing: Preprocessing
    rows: np.ndarray

    @cached_property
    def origin(self) -> np.ndarray:
        """The features when every input is at level 0."""
        return self.preprocessing(np.array(self.inputs.low))

    @cached_property
    def feature_steps(self) -> np.ndarray:
        """How far one level moves each feature. The preprocessing must only scale each value."""
        return self.preprocessing.weights_on_values(np.array(self.inputs.step))

    @property
    def feature_matrix(self) -> np.ndarray:
        """How far one level of each value (a column) moves each feature (a row)."""
        return self.preprocessing.matrix * np.array(self.inputs.step)

    def on_levels(self, weights: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a linear map of the features as the same map of the levels, still in floating point."""
        on_values = self.preprocessing.weights_on_values(weights)
        return on_values * np.array(self.inputs.step), offsets + weights @ self.origin

    def integer_scores(self, weights: np.ndarray, offsets: np.ndarray) -> Affine:
        """Return some multiple of linear scores of the features, as an integer map of the levels."""
        return integers.linear(*self.on_levels(weights, offsets), self.rows, None, self.fineness)

    def integer_features(self, bits: int, centre: np.ndarray | float = 0.0) -> tuple[Function, float]:
        """Return a function that gives scale·(features − centre) in at most so many bits, and that scale."""
        only_scales = self.preprocessing.only_scales
        slopes = self.feature_steps if only_scales else self.feature_matrix
        total_slopes = slopes if only_scales else abs(slopes).sum(axis=1)
        start = self.origin - centre
        greatest = (abs(start) + self.inputs.levels * total_slopes).max()
        scale = 2**bits / greatest
        weights = narrow(slopes * scale * 2**FRACTION_BITS)
        half = 0.5 / scale  # makes the shift round to the nearest
        offsets = narrow((start + half) * scale * 2**FRACTION_BITS)

        def features(x: Any) -> Any:
            products = weights * x if only_scales else weights @ x
            return (products + offsets) >> FRACTION_BITS

        return features, scale

    def levels_of(self, features: np.ndarray) -> np.ndarray:
        """Return rows of features as a client would send them. The preprocessing must only scale them."""
        return narrow(((features - self.origin) / self.feature_steps).clip(0, self.inputs.levels - 1))

    def embed(self, features: np.ndarray) -> Embedding:
        """Place rows of features among the integers, keeping the shape of their distances."""
        if self.preprocessing.scales_evenly:
            return Embedding(None, 1 / self.feature_steps[0], self.levels_of(features))
        if self.preprocessing.only_scales:
            # Examples are rounded as queries are, so that a query that equals one lies exactly on it.
            features = self.origin + self.feature_steps * self.levels_of(features)
        matrix = self.feature_matrix
        projection, scale = integers.projection(matrix, self.rows, self.inputs.levels, None, self.fineness)
        centre = self.origin + matrix @ np.rint(self.rows.mean(axis=0))
        return Embedding(projection, scale, narrow(scale * (features - centre)))

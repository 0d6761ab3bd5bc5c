"""Integer scores that rank some examples as their distances from a query do, with the nearest least."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...protocol.plan.maps import Affine
from ...protocol.plan.operations.maps import MAX_LEVELS, Thermometer, l1_distances, squared_distances
from ...protocol.plan.value import apply
from ..data.coding import unit_length
from ..data.queries import narrow
from ..training.integers import SCORE_WORK
from .candidate import Function, apply_affine
from .grid import Grid
from .quantizer import USUAL_LEVELS, Quantizer

METRICS = {
    "euclidean": "l2",
    "l2": "l2",
    "manhattan": "l1",
    "cityblock": "l1",
    "l1": "l1",
    "cosine": "cosine",
}
THERMOMETER_LEVELS = 256
MOST_THERMOMETER_WEIGHTS = 1 << 25
MOST_STORED_WEIGHTS = 5 << 20
"""Where columns count unequally, all of a thermometer's weights are stored, so there may be fewer."""


class Ranking(NamedTuple):
    """A ranking gives `distances` for a query on its `grid`, at a cost of about `work` multiplications."""

    grid: Grid
    distances: Function
    work: int


def rankings(examples: np.ndarray, metric: str, quantizer: Quantizer) -> Iterator[Ranking]:
    """Yield ever finer rankings of the examples, which are rows of features."""
    preprocessing = quantizer.preprocessing
    work = examples.size + len(examples) * SCORE_WORK
    if metric == "l1":
        if preprocessing.only_scales:
            yield from _thermometer_rankings(examples, quantizer, work)
        work *= 3  # a difference, an absolute value and a sum for each entry
    convert = {"l1": _manhattan, "l2": _euclidean, "cosine": _cosine}[metric]
    one_step = preprocessing.scales_evenly and metric != "cosine"
    # More levels cost little unless they are squared.
    first_levels = USUAL_LEVELS if metric == "l2" else MAX_LEVELS
    # Round steps keep equal distances equal. The others break ties as chance does in floating point.
    for round_steps in True, False:
        for grid in quantizer.grids(first_levels, one_step=one_step, round_steps=round_steps):
            yield Ranking(grid, convert(examples, grid), work)


def _column_weights(grid: Grid) -> np.ndarray:
    """Return how much one level of each column counts, where the most is 1."""
    return grid.feature_steps / grid.feature_steps.max()


def _euclidean(examples: np.ndarray, grid: Grid) -> Function:
    if grid.preprocessing.scales_evenly or not grid.preprocessing.only_scales:
        projection, _, gallery = grid.embed(examples)
        return lambda x: squared_distances(gallery, apply_affine(projection, x))
    # Σ w·(g − x)² is Σ w·g² − 2·Σ w·g·x, plus a term that is the same for every example g.
    gallery = grid.levels_of(examples).astype(np.int64)
    greatest_weight = min(2**14 * grid.fineness, 2**20)
    weights = np.rint(_column_weights(grid) ** 2 * greatest_weight).astype(np.int64)
    return partial(apply_affine, Affine(narrow(-2 * gallery * weights), gallery**2 @ weights))


def _cosine(examples: np.ndarray, grid: Grid) -> Function:
    # The query's length is common to all, so the nearest direction has the greatest inner product.
    directions = unit_length(examples.astype(float), "l2")
    finer = replace(grid, fineness=16 * grid.fineness)  # neighbours differ by far less than classes do
    scores = finer.integer_scores(directions.mean(axis=0) - directions, np.zeros(len(examples)))
    return partial(apply_affine, scores)


def _manhattan(examples: np.ndarray, grid: Grid) -> Function:
    if grid.preprocessing.scales_evenly:
        return partial(l1_distances, grid.levels_of(examples))
    if grid.preprocessing.only_scales:
        weights = np.rint(_column_weights(grid) * 2047 * grid.fineness).astype(np.int64)
        gallery = grid.levels_of(examples) * weights
        return lambda x: l1_distances(gallery, weights * x)
    centre = examples.mean(axis=0)
    features, scale = grid.integer_features(bits=min(19 + grid.fineness, 27), centre=centre)
    gallery = narrow(scale * (examples - centre))
    return lambda x: l1_distances(gallery, features(x))


def _thermometer_rankings(examples: np.ndarray, quantizer: Quantizer, work: int) -> Iterator[Ranking]:
    """Yield Manhattan distances as one product, with a weight for each example, column and level.

    That suits few levels only, but it needs no comparisons, which the Paillier suites are slow at.
    """
    if THERMOMETER_LEVELS * examples.size > MOST_THERMOMETER_WEIGHTS:
        return
    if quantizer.preprocessing.scales_evenly:
        grid = next(quantizer.grids(THERMOMETER_LEVELS, one_step=True, round_steps=True))
        if grid.inputs.levels <= THERMOMETER_LEVELS:
            yield Ranking(grid, partial(l1_distances, grid.levels_of(examples)), work)
    for levels in THERMOMETER_LEVELS, 4 * THERMOMETER_LEVELS:
        grid = next(quantizer.grids(levels, round_steps=True))
        if grid.inputs.levels * examples.size <= MOST_STORED_WEIGHTS:
            yield Ranking(grid, _weighted_thermometer(examples, grid), work * grid.inputs.levels // 8)


def _weighted_thermometer(examples: np.ndarray, grid: Grid) -> Function:
    gallery, levels = grid.levels_of(examples).astype(np.int64), grid.inputs.levels
    weights = np.rint(_column_weights(grid) * 2000).astype(np.int16)
    # Each level that the query passes takes it towards the example until it is there, and then away.
    approaches = gallery[..., None] > np.arange(levels - 1)
    changes = np.where(approaches, -weights[:, None], weights[:, None])
    distances_from_zero = gallery @ weights
    scores = Affine(changes.reshape(len(gallery), -1), distances_from_zero)

    def distances(x: Any) -> Any:
        return apply_affine(scores, apply(Thermometer(levels), x))

    return distances

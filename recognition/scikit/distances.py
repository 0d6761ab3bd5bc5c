"""Integer scores that rank some examples as their distances from a query do, the nearest least."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...protocol.plan.maps import Affine
from ...protocol.plan.operations.maps import MAX_LEVELS, Thermometer, l1_distances, squared_distances
from ...protocol.plan.value import apply
from ..data.coding import unit_length
from ..data.queries import narrow
from ..training.integers import SCORE_WORK
from .source import USUAL_LEVELS, Function, Grid, Source, applied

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
MOST_WEIGHTED = 5 << 20
"""The most weights where columns count unequally, since all of them are then stored."""
Ranking = tuple[Grid, Function, int]
"""A rounding of the inputs, the scores on it, and the multiplications that they take."""


def rankings(examples: np.ndarray, metric: str, source: Source) -> Iterator[Ranking]:
    """Yield ever finer rankings of the examples, which are rows of features."""
    work = examples.size + len(examples) * SCORE_WORK
    convert = {"l1": _manhattan, "l2": _euclidean, "cosine": _cosine}[metric]
    if metric == "l1" and source.front.stretch is not None:
        yield from _by_thermometer(examples, source, work)
    one_step = source.front.even and metric != "cosine"
    # Only squares make more bits dear.
    first = USUAL_LEVELS if metric == "l2" else MAX_LEVELS
    # Round steps keep equal distances equal. The others break ties as chance does in floating point.
    for round_steps in True, False:
        for grid in source.grids(first, one_step=one_step, round_steps=round_steps):
            yield grid, convert(examples, grid), 3 * work if metric == "l1" else work


def _euclidean(examples: np.ndarray, grid: Grid) -> Function:
    if grid.front.even or grid.front.stretch is None:
        projection, _, gallery = grid.embedded(examples)
        return lambda x: squared_distances(gallery, applied(projection, x))
    # Each column has a weight of its own. The query's weighted square is common to all, and is left out.
    gallery, units = grid.in_levels(examples).astype(np.int64), grid.units / grid.units.max()
    weights = np.rint(units**2 * min(grid.fineness << 14, 1 << 20)).astype(np.int64)
    return partial(applied, Affine(narrow(-2 * gallery * weights), gallery**2 @ weights))


def _cosine(examples: np.ndarray, grid: Grid) -> Function:
    """The query's length is common to all, so the nearest direction has the greatest inner product."""
    directions = unit_length(examples.astype(float), "l2")
    finer = replace(grid, fineness=16 * grid.fineness)  # neighbours differ by far less than classes do
    return partial(applied, finer.affine(directions.mean(axis=0) - directions, np.zeros(len(examples))))


def _manhattan(examples: np.ndarray, grid: Grid) -> Function:
    if grid.front.even:
        return partial(l1_distances, grid.in_levels(examples))
    if grid.front.stretch is None:
        centre = examples.mean(axis=0)
        features, scale = grid.features(min(19 + grid.fineness, 27), centre)
        gallery = narrow(scale * (examples - centre))
        return lambda x: l1_distances(gallery, features(x))
    weights = np.rint(grid.units / grid.units.max() * 2047 * grid.fineness).astype(np.int64)
    gallery = grid.in_levels(examples) * weights
    return lambda x: l1_distances(gallery, weights * x)


def _by_thermometer(examples: np.ndarray, source: Source, work: int) -> Iterator[Ranking]:
    """Yield Manhattan distances as one product with a weight for each example, column and level.

    That suits few levels only, but it needs no comparisons, which the Paillier suites are slow at.
    """
    if THERMOMETER_LEVELS * examples.size > MOST_THERMOMETER_WEIGHTS:
        return
    if source.front.even:
        grid = next(source.grids(THERMOMETER_LEVELS, one_step=True, round_steps=True))
        if grid.inputs.levels <= THERMOMETER_LEVELS:
            yield grid, partial(l1_distances, grid.in_levels(examples)), work
    for levels in THERMOMETER_LEVELS, 4 * THERMOMETER_LEVELS:
        grid = next(source.grids(levels, round_steps=True))
        if grid.inputs.levels * examples.size <= MOST_WEIGHTED:
            yield grid, _weighted_thermometer(examples, grid), work * grid.inputs.levels // 8


def _weighted_thermometer(examples: np.ndarray, grid: Grid) -> Function:
    gallery, levels = grid.in_levels(examples).astype(np.int64), grid.inputs.levels
    weights = np.rint(grid.units / grid.units.max() * 2000).astype(np.int16)[:, None]
    # Each level that the query passes takes it towards the example until it is there, and then away.
    steps = np.where(gallery[..., None] > np.arange(levels - 1), -weights, weights)
    scores = Affine(steps.reshape(len(steps), -1), gallery @ weights.ravel())

    def distances(x: Any) -> Any:
        return applied(scores, apply(Thermometer(levels), x))

    return distances

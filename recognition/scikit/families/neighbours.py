"""k nearest neighbours, under the Euclidean or the Manhattan metric."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from ....errors import UsageError
from ....protocol.plan.maps import Additive, Affine, Euclidean, Manhattan, Vote
from ....protocol.plan.operations.maps import MAX_LEVELS
from ....protocol.plan.plan import Plan
from ...data.dataset import dense
from ...data.queries import narrow
from ...training.integers import SCORE_WORK
from ..source import USUAL_LEVELS, Candidate, Grid, Source

METRICS = {"euclidean": "l2", "l2": "l2", "manhattan": "l1", "cityblock": "l1", "l1": "l1"}
L1_LEVELS = 256
MOST_WEIGHTED_LEVELS = 1024
MOST_L1_WEIGHTS = 1 << 27
"""Under L1 there is a weight for each example, column and level."""
TIES = "neighbours at the same distance are taken by class here, and by chance in scikit-learn"


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is a KNeighborsClassifier."""
    return isinstance(estimator, KNeighborsClassifier)


def candidates(estimator: Any, source: Source) -> Iterator[Candidate]:
    """Yield plans that score each example by its distance."""
    metric, front = METRICS.get(str(estimator.effective_metric_)), source.front
    if not metric or estimator.weights not in ("uniform", None):
        raise UsageError("kNN needs uniform weights, and the Euclidean or Manhattan metric")
    if metric == "l1" and front.stretch is None:
        raise UsageError("the L1 metric can follow a scaler, but not a step that mixes columns")
    examples, tags = dense(estimator._fit_X), narrow(np.asarray(estimator._y))
    vote = Vote(len(estimator.classes_), int(estimator.n_neighbors))
    work = examples.size + len(examples) * SCORE_WORK
    for grid, shared_step in _grids(source, metric, examples.size):
        projection, count = None, grid.inputs.levels
        if front.stretch is not None and not shared_step:
            scores = _weighted(grid, examples, metric)
        else:
            projection, _, gallery = grid.embedded(examples)
            scores = Manhattan(gallery, count) if metric == "l1" else Euclidean(gallery)
        plan = Plan(count, scores, vote, projection, tags=tags)
        yield Candidate(grid.inputs, plan, work * (count // 8 if isinstance(scores, Additive) else 1), TIES)


def _grids(source: Source, metric: str, values: int) -> Iterator[tuple[Grid, bool]]:
    """Yield each rounding to try, and whether its columns share one step."""
    even, affordable = source.front.even, max(MOST_L1_WEIGHTS // values, L1_LEVELS)
    if metric == "l1" and affordable < MOST_WEIGHTED_LEVELS:  # so large that there is little to refine
        yield next(source.grids(affordable, one_step=even, round_steps=True)), even
        yield next(source.grids(affordable, one_step=even)), even
        return
    if metric == "l2":
        ladders = [(even, USUAL_LEVELS, MAX_LEVELS)]
    else:
        # Every level costs, so a step for each column is tried before many levels of a shared one.
        ladders = [(False, L1_LEVELS, min(affordable, MOST_WEIGHTED_LEVELS))]
        if even:
            ladders = [(True, L1_LEVELS, L1_LEVELS), *ladders, (True, USUAL_LEVELS, affordable)]
    for shared_step, first, most in ladders:
        # Round steps keep equal distances equal. The others break ties as chance does in floating point.
        for round_steps in True, False:
            for grid in source.grids(first, most, one_step=shared_step, round_steps=round_steps):
                yield grid, shared_step
                if shared_step and grid.inputs.levels <= L1_LEVELS:
                    break  # there are no weights to refine


def _weighted(grid: Grid, examples: np.ndarray, metric: str) -> Affine | Additive:
    """Return scores in the order of the distances, where each column's levels have their own length."""
    gallery, units = grid.in_levels(examples).astype(np.int64), grid.units / grid.units.max()
    if metric == "l2":
        weights = np.rint(units**2 * min(grid.fineness << 14, 1 << 20)).astype(np.int64)
        return Affine(narrow(-2 * gallery * weights), gallery**2 @ weights)
    weights = np.rint(units * min(grid.fineness * 2000, 32_000)).astype(np.int16)[:, None]
    steps = np.where(gallery[..., None] > np.arange(grid.inputs.levels - 1), -weights, weights)
    return Additive(steps, gallery @ weights.ravel())

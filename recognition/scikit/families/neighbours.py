"""k nearest neighbours, under the Euclidean or the Manhattan metric."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from ....errors import UsageError
from ....protocol.plan.maps import Additive, Affine, Euclidean, Manhattan
from ....protocol.plan.plan import Plan
from ....protocol.plan.spec import Vote
from ...data.dataset import dense
from ...data.queries import narrow
from ...training.integers import SCORE_WORK
from ..source import Candidate, Grid, Source

METRICS = {"euclidean": "l2", "l2": "l2", "manhattan": "l1", "cityblock": "l1", "l1": "l1"}
L1_LEVELS = 256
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
    most = max(MOST_L1_WEIGHTS // examples.size, L1_LEVELS)
    levels = {"first": L1_LEVELS, "most": most} if metric == "l1" else {}

    for grid in source.grids(**levels, one_step=front.even, round_steps=True):
        projection, count = None, grid.inputs.levels
        if front.stretch is not None and not front.even:
            scores = _weighted(grid, examples, metric)
        else:
            projection, _, gallery = grid.embedded(examples)
            scores = Manhattan(gallery, count) if metric == "l1" else Euclidean(gallery)
        plan = Plan(count, scores, vote, projection, tags=tags)
        yield Candidate(grid.inputs, plan, work * (count // 8 if isinstance(scores, Additive) else 1), TIES)


def _weighted(grid: Grid, examples: np.ndarray, metric: str) -> Affine | Additive:
    """Return scores in the order of the distances, where each column's levels have their own length."""
    gallery, units = grid.in_levels(examples).astype(np.int64), grid.units / grid.units.max()
    if metric == "l2":
        weights = np.rint(units**2 * min(grid.fineness << 14, 1 << 20)).astype(np.int64)
        return Affine(narrow(-2 * gallery * weights), gallery**2 @ weights)
    weights = np.rint(units * min(grid.fineness << 10, 1 << 14)).astype(np.int16)[:, None]
    steps = np.where(gallery[..., None] > np.arange(grid.inputs.levels - 1), -weights, weights)
    return Additive(steps, gallery @ weights.ravel())

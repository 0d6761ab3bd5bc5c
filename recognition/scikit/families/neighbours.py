"""k nearest neighbours, under the Euclidean, the Manhattan or the cosine metric."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from ....errors import UsageError
from ....protocol.plan.operations.indexing import lookup
from ....protocol.plan.operations.selections import top_k, vote
from ...data.dataset import dense
from ...data.queries import narrow
from ..candidate import Candidate, Function, compose, next_power_of_two
from ..distances import METRICS, rankings
from ..quantizer import Quantizer

TARGET_LEVELS = 1 << 15
TIES = "neighbours at the same distance are taken in a fixed order here, and by chance in scikit-learn"


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is a kNN classifier or regressor."""
    return isinstance(estimator, KNeighborsClassifier | KNeighborsRegressor)


def candidates(estimator: Any, quantizer: Quantizer) -> Iterator[Candidate]:
    """Yield functions that rank the examples by distance, and vote or take a mean."""
    metric = METRICS.get(str(estimator.effective_metric_))
    k = int(estimator.n_neighbors)
    if not metric or estimator.weights not in ("uniform", None):
        raise UsageError("kNN needs uniform weights, and the Euclidean, Manhattan or cosine metric")
    answers = np.asarray(estimator._y)
    if isinstance(estimator, KNeighborsClassifier):
        choose = partial(vote, labels=narrow(answers), k=k, classes=len(estimator.classes_))
        scale, low = None, 0.0
    else:
        choose, scale, low = _mean_of_nearest(answers.reshape(len(answers), -1).astype(float), k)
    for grid, distances, work in rankings(dense(estimator._fit_X), metric, quantizer):
        yield Candidate(grid.inputs, compose(choose, distances), work, scale, low, caveat=TIES)


def _mean_of_nearest(targets: np.ndarray, k: int) -> tuple[Function, np.ndarray, np.ndarray]:
    """Return a function that adds up the k nearest targets, with the scale and low of their mean."""
    span = np.ptp(targets, axis=0)
    unit = next_power_of_two(np.where(span > 0, span, 1))
    low = np.floor(targets.min(axis=0) / unit) * unit
    table = narrow((targets - low) / unit * TARGET_LEVELS)

    def total(distances: Any) -> Any:
        return lookup(table, top_k(distances, k, positions=True)).sum(axis=0)

    return total, k * TARGET_LEVELS / unit, low

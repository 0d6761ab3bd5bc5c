"""The nearest-centroid classifier."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.neighbors import NearestCentroid

from ....errors import UsageError
from ...data.dataset import dense
from ..candidate import Candidate, compose
from ..distances import rankings
from ..quantizer import Quantizer
from .linear import greatest_score


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is a NearestCentroid."""
    return isinstance(estimator, NearestCentroid)


def candidates(estimator: Any, quantizer: Quantizer) -> Iterator[Candidate]:
    """Yield linear scores under the Euclidean metric, and distances under the Manhattan one."""
    centroids, priors = dense(estimator.centroids_), estimator.class_prior_
    uniform = np.allclose(priors, 1 / len(priors))
    if estimator.metric == "manhattan" and uniform:
        return (
            Candidate(grid.inputs, compose(np.argmin, distances), work)
            for grid, distances, work in rankings(centroids, "l1", quantizer)
        )
    if estimator.metric != "euclidean":
        raise UsageError(
            "NearestCentroid needs the Euclidean metric, or the Manhattan one with uniform priors"
        )
    # With other priors, scikit-learn measures each feature in standard deviations within the classes.
    spread = estimator.within_class_std_dev_
    weights = centroids if uniform else centroids / np.where(spread != 0, spread, 1) ** 2
    # −|x − c|² / 2 is c·x − |c|² / 2, plus a term that is the same for every centroid c.
    offsets = np.log(priors) - (weights * centroids).sum(axis=1) / 2
    return greatest_score(weights, offsets, quantizer)

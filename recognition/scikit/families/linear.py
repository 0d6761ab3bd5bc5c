"""Linear regressors, and classifiers that answer with the greatest of some linear scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.svm import SVC, NuSVC

from ....errors import UsageError
from ....protocol.plan.maps import Affine
from ....protocol.plan.operations.selections import vote
from ...data.dataset import dense
from ...data.queries import narrow
from ...training.integers import SCORE_WORK, logits_to_scores, sufficient_scale
from ..samples import guarded
from ..source import Candidate, Grid, Source, applied, power_of_two

VALUE_FINENESS = 16
"""A regressor's rounding shows in every answer, and a classifier's only near a boundary."""


def accepts(estimator: Any) -> bool:
    """Say whether the estimator has a row of coefficients for each class or output."""
    predicts = is_classifier(estimator) or is_regressor(estimator)
    return predicts and not isinstance(estimator, SVC | NuSVC) and hasattr(estimator, "coef_")


def candidates(estimator: Any, source: Source) -> Iterator[Candidate]:
    """Yield one affine map, with the steps before the estimator folded in."""
    weights = np.atleast_2d(dense(estimator.coef_))
    if is_classifier(estimator):
        return greatest_score(weights, np.zeros(len(weights)) + estimator.intercept_, source)
    if hasattr(estimator, "_base_loss") and type(estimator._base_loss.link).__name__ != "IdentityLink":
        raise UsageError("a log link cannot be converted; fit a linear model to the target's logarithm")
    # Some regressors centre their input first, so `intercept_` is not always the answer at zero.
    offsets = guarded(estimator.predict, np.zeros((1, weights.shape[1]))).ravel()
    return (_values(weights, offsets, grid) for grid in source.grids())


def greatest_score(weights: np.ndarray, offsets: np.ndarray, source: Source) -> Iterator[Candidate]:
    """Yield classifiers for linear scores of the features. A single score is the second class's."""
    weights, offsets = logits_to_scores(weights, offsets)
    classes = len(weights)
    for grid in source.grids():
        scores = grid.affine(weights, offsets)

        def classify(x: Any, scores: Affine = scores) -> Any:
            return vote(applied(scores, x), np.arange(classes), classes=classes)

        yield Candidate(grid.inputs, classify, classes * (grid.inputs.length + SCORE_WORK))


def _values(weights: np.ndarray, offsets: np.ndarray, grid: Grid) -> Candidate:
    weights, offsets = grid.on_levels(weights, offsets)
    fineness, mean = VALUE_FINENESS * grid.fineness, grid.rows.mean(axis=0)
    # An output whose weights are all zero, as a Lasso's may be, is a constant.
    scales = [sufficient_scale(row[None], grid.rows, fineness) if row.any() else 2**20 for row in weights]
    scale = power_of_two(np.array(scales))
    matrix = narrow(weights * scale[:, None])
    values = Affine(matrix, narrow(scale * (weights @ mean + offsets) - matrix @ mean))
    return Candidate(grid.inputs, lambda x: applied(values, x), weights.size, scale)

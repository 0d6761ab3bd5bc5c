"""Linear regressors, and classifiers that answer with the greatest of some linear scores."""

from collections.abc import Iterator
from functools import partial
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
from ..candidate import Candidate, apply_affine, compose, next_power_of_two
from ..grid import Grid
from ..quantizer import Quantizer
from ..steps import call_estimator

VALUE_FINENESS = 16
"""A regressor's rounding shows in every answer, and a classifier's only near a boundary."""


def accepts(estimator: Any) -> bool:
    """Say whether the estimator has a row of coefficients for each class or output."""
    predicts = is_classifier(estimator) or is_regressor(estimator)
    return predicts and not isinstance(estimator, SVC | NuSVC) and hasattr(estimator, "coef_")


def candidates(estimator: Any, quantizer: Quantizer) -> Iterator[Candidate]:
    """Yield one affine map, with the steps before the estimator folded in."""
    weights = np.atleast_2d(dense(estimator.coef_))
    if is_classifier(estimator):
        offsets = np.full(len(weights), estimator.intercept_, float)  # it is a plain 0 if none was fitted
        return greatest_score(weights, offsets, quantizer)
    if hasattr(estimator, "_base_loss") and type(estimator._base_loss.link).__name__ != "IdentityLink":
        raise UsageError("a log link cannot be converted; fit a linear model to the target's logarithm")
    # Some regressors centre their input first, so `intercept_` is not always the answer at zero.
    offsets = call_estimator(estimator.predict, np.zeros((1, weights.shape[1]))).ravel()
    return (_regression(weights, offsets, grid) for grid in quantizer.grids())


def greatest_score(weights: np.ndarray, offsets: np.ndarray, quantizer: Quantizer) -> Iterator[Candidate]:
    """Yield classifiers for linear scores of the features. A single score is the second class's."""
    weights, offsets = logits_to_scores(weights, offsets)
    classes = len(weights)
    least_score = partial(vote, labels=np.arange(classes), classes=classes)
    for grid in quantizer.grids():
        scores = partial(apply_affine, grid.integer_scores(weights, offsets))
        work = classes * (grid.inputs.length + SCORE_WORK)
        yield Candidate(grid.inputs, compose(least_score, scores), work)


def _regression(weights: np.ndarray, offsets: np.ndarray, grid: Grid) -> Candidate:
    weights, offsets = grid.on_levels(weights, offsets)
    fineness = VALUE_FINENESS * grid.fineness
    # An output whose weights are all zero, as a Lasso's may be, is a constant.
    scales = [sufficient_scale(row[None], grid.rows, fineness) if row.any() else 2**20 for row in weights]
    scale = next_power_of_two(np.array(scales))
    matrix = narrow(weights * scale[:, None])
    # The offsets make up for the rounding of the weights at the mean of the rows.
    mean = grid.rows.mean(axis=0)
    outputs = Affine(matrix, narrow(scale * (weights @ mean + offsets) - matrix @ mean))
    return Candidate(grid.inputs, partial(apply_affine, outputs), weights.size, scale)

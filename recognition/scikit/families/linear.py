"""Classifiers that answer with the greatest of some linear scores, such as logistic regression."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.svm import SVC, NuSVC

from ....protocol.plan.maps import Vote
from ....protocol.plan.plan import Plan
from ...data.dataset import dense
from ...data.queries import narrow
from ...training.integers import SCORE_WORK, least_wins
from ..source import Candidate, Source


def accepts(estimator: Any) -> bool:
    """Say whether the estimator has a row of coefficients for each class."""
    return not isinstance(estimator, SVC | NuSVC) and hasattr(estimator, "coef_")


def candidates(estimator: Any, source: Source) -> Iterator[Candidate]:
    """Yield one affine map, with the steps before the classifier folded in."""
    weights, classes = np.atleast_2d(dense(estimator.coef_)), len(estimator.classes_)
    weights, offsets = least_wins(weights, np.zeros(len(weights)) + estimator.intercept_)
    for grid in source.grids():
        plan = Plan(
            grid.inputs.levels, grid.affine(weights, offsets), Vote(classes), tags=narrow(np.arange(classes))
        )
        yield Candidate(grid.inputs, plan, classes * (grid.inputs.length + SCORE_WORK))

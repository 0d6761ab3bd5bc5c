"""Gradient boosting, in which each round adds one tree for each score."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from ....errors import UsageError
from ..forest import Tree, forest
from ..samples import guarded
from ..source import Candidate, Source
from .trees import read_tree

CLASSIC = GradientBoostingClassifier | GradientBoostingRegressor
HISTOGRAM = HistGradientBoostingClassifier | HistGradientBoostingRegressor


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is either kind of gradient boosting."""
    return isinstance(estimator, CLASSIC | HISTOGRAM)


def candidates(estimator: Any, source: Source) -> Iterator[Candidate]:
    """Yield the first guess plus the sum of the leaves."""
    is_classic = isinstance(estimator, CLASSIC)
    trees, start = _classic(estimator) if is_classic else _histogram(estimator)
    if len(getattr(estimator, "classes_", ())) == 2:  # the one score is the second class's
        trees = [tree._replace(values=tree.values * [0, 1]) for tree in trees]
        start = np.append(0, start)
    yield forest(trees, start, estimator, source, np.float32 if is_classic else np.float64)


def _classic(estimator: Any) -> tuple[list[Tree], np.ndarray]:
    if estimator.init not in (None, "zero"):
        raise UsageError('gradient boosting needs init=None or init="zero"')
    start = guarded(estimator._raw_predict_init, np.zeros((1, estimator.n_features_in_)))[0]
    return [read_tree(member, estimator.learning_rate) for member in estimator.estimators_.flat], start


def _histogram(estimator: Any) -> tuple[list[Tree], np.ndarray]:
    if estimator.is_categorical_ is not None:
        raise UsageError("categorical_features cannot be converted; put a OneHotEncoder before the trees")
    if estimator.loss in ("poisson", "gamma"):
        raise UsageError(
            f"the {estimator.loss} loss has a log link, which cannot be converted; change the loss"
        )
    trees = []
    for predictors in estimator._predictors:
        for nodes in (predictor.nodes for predictor in predictors):
            left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(int))
            tests = nodes["feature_idx"], nodes["num_threshold"], nodes["missing_go_to_left"] == 0
            trees.append(Tree(left, nodes["right"].astype(int), *tests, nodes["value"][:, None]))
    return trees, estimator._baseline_prediction.ravel()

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
from ..candidate import Candidate
from ..forest import convert_forest
from ..padding import NO_NODE, Tree
from ..quantizer import Quantizer
from ..steps import call_estimator
from .trees import read_tree

CLASSIC = GradientBoostingClassifier | GradientBoostingRegressor
HISTOGRAM = HistGradientBoostingClassifier | HistGradientBoostingRegressor


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is either kind of gradient boosting."""
    return isinstance(estimator, CLASSIC | HISTOGRAM)


def candidates(estimator: Any, quantizer: Quantizer) -> Iterator[Candidate]:
    """Yield the first guess plus the sum of the leaves."""
    is_classic = isinstance(estimator, CLASSIC)
    trees, start = _classic(estimator) if is_classic else _histogram(estimator)
    if len(getattr(estimator, "classes_", ())) == 2:  # the one score is the second class's
        trees = [tree._replace(values=tree.values * [0, 1]) for tree in trees]
        start = np.append(0, start)
    yield convert_forest(trees, start, estimator, quantizer, np.float32 if is_classic else np.float64)


def _classic(estimator: Any) -> tuple[list[Tree], np.ndarray]:
    if estimator.init not in (None, "zero"):
        raise UsageError('gradient boosting needs init=None or init="zero"')
    start = call_estimator(estimator._raw_predict_init, np.zeros((1, estimator.n_features_in_)))[0]
    return [read_tree(member, estimator.learning_rate) for member in estimator.estimators_.flat], start


def _histogram(estimator: Any) -> tuple[list[Tree], np.ndarray]:
    if estimator.is_categorical_ is not None:
        raise UsageError("categorical_features cannot be converted; put a OneHotEncoder before the trees")
    if estimator.loss in ("poisson", "gamma"):
        raise UsageError(
            f"the {estimator.loss} loss has a log link, which cannot be converted; change the loss"
        )
    trees = [_histogram_tree(tree.nodes) for one_round in estimator._predictors for tree in one_round]
    return trees, estimator._baseline_prediction.ravel()


def _histogram_tree(nodes: np.ndarray) -> Tree:
    return Tree(
        left=np.where(nodes["is_leaf"], NO_NODE, nodes["left"].astype(int)),
        right=nodes["right"].astype(int),
        features=nodes["feature_idx"],
        thresholds=nodes["num_threshold"],
        missing_right=nodes["missing_go_to_left"] == 0,
        values=nodes["value"][:, None],
    )

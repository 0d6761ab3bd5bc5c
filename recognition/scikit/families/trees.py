"""Decision trees, and the random and extra forests that average them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import BaseDecisionTree

from ..candidate import Candidate
from ..forest import convert_forest
from ..padding import Tree
from ..quantizer import Quantizer

FORESTS = RandomForestClassifier | RandomForestRegressor | ExtraTreesClassifier | ExtraTreesRegressor


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is a tree or a forest."""
    return isinstance(estimator, BaseDecisionTree | FORESTS)


def candidates(estimator: Any, quantizer: Quantizer) -> Iterator[Candidate]:
    """Yield the sum of the leaves. A choice among several candidates would show in the public spec."""
    members = getattr(estimator, "estimators_", [estimator])
    # A classifier's votes stay whole, so that tied votes still tie.
    weight = 1 if hasattr(estimator, "classes_") else 1 / len(members)
    trees = [read_tree(member, weight) for member in members]
    start = np.zeros(trees[0].values.shape[1])
    yield convert_forest(trees, start, estimator, quantizer, np.float32)


def read_tree(member: Any, weight: float) -> Tree:
    """Return a fitted tree's nodes, with its values multiplied by a weight."""
    tree = member.tree_
    values = weight * tree.value.reshape(tree.node_count, -1)
    missing_right = tree.missing_go_to_left == 0
    return Tree(tree.children_left, tree.children_right, tree.feature, tree.threshold, missing_right, values)

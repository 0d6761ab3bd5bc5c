"""The targets of the k nearest examples, averaged with weights of 1/distance."""

import numpy as np

from ....protocol.plan.maps import WeightedMean
from ....protocol.plan.plan import Plan
from ..fitted import Classifier, Fitted
from ..space import FeatureSpace
from .knn import gallery_plan, gallery_work, is_exact, nearest

TARGET_BITS = 10
TARGET_STEPS = (1 << TARGET_BITS) - 1


def _fit(space: FeatureSpace) -> Fitted:
    targets = space.examples.answers.clip(0, TARGET_STEPS)
    k = space.options.neighbours(len(targets))

    def plan(fineness: int) -> Plan:
        return gallery_plan(space, WeightedMean(k, targets.shape[1], TARGET_BITS), targets, fineness)

    def weighted_mean(near: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return np.average(targets[near], axis=0, weights=1 / np.maximum(distances, 1e-12, dtype=float))

    def predict(rows: np.ndarray) -> np.ndarray:
        return np.array([weighted_mean(near, distances) for near, distances in nearest(space, rows, k)])

    return Fitted(plan, None if is_exact(space) else predict, gallery_work(space))


CLASSIFIER = Classifier(_fit, neighbours=True, target_steps=TARGET_STEPS)

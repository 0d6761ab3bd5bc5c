"""The nearest class mean. ‖m − x‖² is ‖m‖² − 2·m·x and a term that all classes share, so it is linear."""

import numpy as np

from ..fitted import Classifier, Fitted
from ..integers import logits_to_scores
from ..space import FeatureSpace


def _fit(space: FeatureSpace) -> Fitted:
    labels = space.examples.answers

    def weights(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])
        return logits_to_scores(2 * means, -np.square(means).sum(axis=1))

    return space.linear(weights)


CLASSIFIER = Classifier(_fit, reduce="flda", scores_classes=True)

"""The nearest class mean. ‖m − x‖² is ‖m‖² − 2·m·x and a term that all classes share, so it is linear."""

import numpy as np

from ..fitted import Classifier, Fitted
from ..integers import least_wins
from ..space import Space


def _fit(space: Space) -> Fitted:
    labels = space.examples.answers

    def weights(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])
        return least_wins(2 * means, -np.square(means).sum(axis=1))

    return space.linear(weights)


CLASSIFIER = Classifier(_fit, reduce="flda", scores_classes=True)

"""A linear support-vector machine for each pair of classes."""

import numpy as np

from ..fitted import Classifier, Fitted
from ..space import FeatureSpace
from ..svm import check_svm_size, fit_svm, pairwise_weights


def _fit(space: FeatureSpace) -> Fitted:
    check_svm_size(space.classes, space.vectors.shape[1])

    def weights(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        svm = fit_svm(points, space.examples.answers, space.options.cost or 2, None)
        return pairwise_weights(svm, points[svm.support_])

    return space.linear(weights, pairwise=True)


CLASSIFIER = Classifier(_fit)

"""Logistic regression, in which every class counts equally."""

import numpy as np

from ..fitted import Classifier, Fitted
from ..integers import logits_to_scores
from ..space import FeatureSpace


def _fit(space: FeatureSpace) -> Fitted:
    from sklearn.linear_model import LogisticRegression
    from sklearn.utils.class_weight import compute_sample_weight

    labels = space.examples.answers

    def weights(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Weighting the rows is the same as setting C, which has another name from scikit-learn 1.10.
        model = LogisticRegression(max_iter=1000)
        model.fit(points, labels, (space.options.cost or 5) * compute_sample_weight("balanced", labels))
        return logits_to_scores(model.coef_, np.asarray(model.intercept_))

    return space.linear(weights)


CLASSIFIER = Classifier(_fit, reduce="flda", scores_classes=True)

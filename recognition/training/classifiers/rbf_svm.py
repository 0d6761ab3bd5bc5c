"""A support-vector machine with a Gaussian kernel for each pair of classes."""

import numpy as np

from ....protocol.plan.maps import Pairwise
from ....protocol.plan.plan import Plan
from ..fitted import Classifier, Fitted
from ..integers import squared_distances
from ..space import FeatureSpace
from ..svm import check_svm_size, fit_svm, gaussian_kernel


def _fit(space: FeatureSpace) -> Fitted:
    check_svm_size(space.classes, len(space.vectors))
    points = space.projected(space.vectors)
    gamma = 0.5 / (points.var(axis=0, dtype=float).sum() or 1)
    svm = fit_svm(points, space.examples.answers, space.options.cost or 3, gamma)

    def plan(fineness: int) -> Plan:
        projection, scale, gallery = space.rounded(fineness)
        scores, table = gaussian_kernel(gallery[svm.support_], gamma / scale**2, svm, fineness)
        return Plan(space.levels, scores, Pairwise(space.classes), projection, table)

    def predict(rows: np.ndarray) -> np.ndarray:
        queries = space.projected(rows)
        if svm.kernel == "precomputed":
            return svm.predict(np.exp(-gamma * squared_distances(queries, points)))
        return svm.predict(queries)

    return Fitted(plan, predict, len(svm.support_) * (points.shape[1] + space.classes**2))


CLASSIFIER = Classifier(_fit)

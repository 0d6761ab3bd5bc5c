"""The commonest class among the k nearest examples."""

from collections.abc import Iterator

import numpy as np

from ....protocol.plan.maps import Euclidean, Manhattan, Selection, Vote
from ....protocol.plan.plan import Plan
from ...data.queries import narrow
from ..fitted import Classifier, Fitted
from ..integers import SCORE_WORK
from ..space import FeatureSpace


def gallery_plan(space: FeatureSpace, selection: Selection, tags: np.ndarray, fineness: int) -> Plan:
    """Return the plan that measures the distance to every example, and selects among their `tags`."""
    options = space.options
    projection, scale, gallery = space.rounded(fineness)
    limit = (options.threshold or 0) / space.examples.threshold_unit * scale
    if options.metric == "l1":
        scores = Manhattan(gallery, space.levels)
    else:
        scores, limit = Euclidean(gallery), limit**2
    return Plan(
        space.levels, scores, selection, projection, tags=narrow(tags), threshold=min(int(limit), 1 << 62)
    )


def nearest(space: FeatureSpace, rows: np.ndarray, k: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the k nearest examples to each row and their distances, in floating point and squared for L2."""
    from scipy.spatial.distance import cdist

    metric = "cityblock" if space.options.metric == "l1" else "sqeuclidean"
    gallery = space.projected(space.examples.unrounded).astype(float)
    answers = space.examples.answers.reshape(len(gallery), -1)
    for row in space.projected(rows):
        # Single precision keeps rounding noise from breaking ties.
        distances = cdist(row[None], gallery, metric)[0].astype(np.float32)
        kth_distance = np.partition(distances, k - 1)[k - 1]
        near = np.flatnonzero(distances <= kth_distance)
        # As in the plan, ties go to the least answer. The last key of a lexsort counts most.
        order = np.lexsort([*reversed(answers[near].T), distances[near]])
        near = near[order[:k]]
        yield near, distances[near]


def gallery_work(space: FeatureSpace) -> int:
    """Estimate the multiplications in one answer."""
    width = len(space.reduction.directions) if space.reduction else space.vectors.shape[1]
    return len(space.vectors) * (width + SCORE_WORK)


def is_exact(space: FeatureSpace) -> bool:
    """Say whether the plan rounds nothing, as for unreduced features of faces."""
    return space.reduction is None and not space.examples.is_table


def _fit(space: FeatureSpace) -> Fitted:
    options, labels = space.options, space.examples.answers
    k = options.neighbours(len(labels))
    vote = Vote(space.classes, k, rejects=options.threshold is not None)
    limit = np.inf if options.threshold is None else options.threshold / space.examples.threshold_unit
    if options.metric == "l2":
        limit **= 2

    def winner(near: np.ndarray, distances: np.ndarray) -> int:
        unknown = space.classes - 1
        return int(np.bincount(labels[near]).argmax()) if distances[0] <= limit else unknown

    def predict(rows: np.ndarray) -> np.ndarray:
        return np.array([winner(near, distances) for near, distances in nearest(space, rows, k)])

    def plan(fineness: int) -> Plan:
        return gallery_plan(space, vote, labels, fineness)

    return Fitted(plan, None if is_exact(space) else predict, gallery_work(space))


CLASSIFIER = Classifier(_fit, reduce="flda", neighbours=True)

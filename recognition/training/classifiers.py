"""Each classifier, trained in floating point on the client's integer vectors and compiled to a plan."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ...protocol.plan.maps import Affine, Euclidean, Manhattan
from ...protocol.plan.plan import Plan
from ...protocol.plan.spec import Pairwise, Vote, WeightedMean
from ..data.queries import narrow
from ..faces.features import SoftPmh
from . import integers
from .examples import TARGET_STEPS, Examples
from .reduction import Reduction, Spectrum, flda, pca, project

MAX_KERNEL_ROWS = 10_000
FEW_FACES = 1500


class Space:
    """The training vectors after the reduction, if there is one."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self.options, self.vectors = examples, examples.options, examples.vectors
        self.levels, self.classes = examples.card.inputs.levels, len(examples.card.classes)
        self.reduction = _reduce(examples)

    @cached_property
    def exact(self) -> tuple[Affine | None, float, np.ndarray]:
        """The integer projection, its scale, and the vectors exactly as it projects them."""
        if self.reduction is None:
            return None, 1, self.vectors
        affine, scale = integers.projection(
            self.reduction.directions, self.vectors, self.levels, self.options.scale
        )
        return affine, scale, narrow(project(self.vectors, affine.matrix.astype(float), 0) + affine.offsets)

    def linear(self, fit: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]) -> Affine:
        """Fit a linear classifier to centred points of unit variance, and fold the reduction into it.

        Training rows project further apart than new ones will, so it is shown their held-out projections.
        """
        mean = self.vectors.mean(axis=0)
        points = self.reduction.unseen.copy() if self.reduction else self.vectors - mean
        spread = np.sqrt(np.vdot(points, points) / len(points)) or 1
        points /= spread
        weights, offsets = fit(points)
        weights = (weights @ self.reduction.directions if self.reduction else weights) / spread
        return integers.linear(weights, offsets - weights @ mean, self.vectors, self.options.scale)


def _reduce(examples: Examples) -> Reduction | None:
    options, vectors = examples.options, examples.vectors
    if options.reduce == "none":
        return None
    if options.reduce == "pca":
        return pca(Spectrum(vectors), options.components)
    # A few faces show few shapes of face, so each stands for a longer and a shorter one.
    features = getattr(examples.card.inputs, "features", None)
    if (
        isinstance(features, SoftPmh)
        and features.grid > 1
        and options.shrinkage
        and len(vectors) <= FEW_FACES
    ):
        vectors = features.stretched(vectors)
    copies, spectrum = len(vectors) // len(examples.vectors), Spectrum(vectors)
    subjects = np.tile(examples.subjects, copies)
    # Fisher needs classes, so each numeric target is cut at its quartiles.
    labellings = map(_quartiles, examples.answers.T) if options.regression else [examples.answers]
    parts = [
        flda(spectrum, np.tile(labels, copies), subjects, options.shrinkage or 0, options.components, copies)
        for labels in labellings
    ]
    return Reduction(np.vstack([p.directions for p in parts]), np.hstack([p.unseen for p in parts]))


def _quartiles(values: np.ndarray) -> np.ndarray:
    edges = np.quantile(values, [0.25, 0.5, 0.75])
    return np.searchsorted(edges, values, "right" if edges[0] == values.max() else "left")


def neighbours(space: Space) -> Plan:
    options, (projection, scale, gallery) = space.options, space.exact
    k = options.neighbours(len(gallery))
    scores = Manhattan(gallery, space.levels) if options.metric == "l1" else Euclidean(gallery)
    if options.regression:
        selection = WeightedMean(
            k, len(space.examples.card.targets), TARGET_STEPS["knn-regression"].bit_length()
        )
    else:
        selection = Vote(space.classes, k, rejects=options.threshold is not None)
    limit = (options.threshold or 0) * scale
    threshold = min(int(limit if options.metric == "l1" else limit**2), 1 << 62)
    return Plan(
        space.levels, scores, selection, projection, tags=narrow(space.examples.answers), threshold=threshold
    )


def nearest_mean(space: Space) -> Plan:
    """‖m − x‖² is ‖m‖² − 2·m·x and a term that every class shares, so it is one affine map."""
    present, labels = np.unique(space.examples.answers, return_inverse=True)

    def fit(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = np.array([points[labels == label].mean(axis=0) for label in range(len(present))])
        return integers.least_wins(2 * means, -np.square(means).sum(axis=1))

    return Plan(space.levels, space.linear(fit), Vote(space.classes), tags=narrow(present))


def logistic(space: Space) -> Plan:
    from sklearn.linear_model import LogisticRegression
    from sklearn.utils.class_weight import compute_sample_weight

    labels = space.examples.answers

    def fit(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Weighting the rows is the same as setting C, which has another name from scikit-learn 1.10.
        model = LogisticRegression(max_iter=1000)
        model.fit(points, labels, (space.options.cost or 5) * compute_sample_weight("balanced", labels))
        return integers.least_wins(model.coef_, np.asarray(model.intercept_))

    return Plan(space.levels, space.linear(fit), Vote(space.classes), tags=narrow(np.unique(labels)))


def linear_svm(space: Space) -> Plan:
    def fit(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        svm = _svm(points, space.examples.answers, space.options.cost or 2, None)
        duals, offsets = integers.pairwise_duals(svm)
        return duals @ points[svm.support_], offsets

    return Plan(space.levels, space.linear(fit), Pairwise(space.classes))


def rbf_svm(space: Space) -> Plan:
    projection, _, points = space.exact
    gamma = 0.5 / (points.var(axis=0, dtype=float).sum() or 1)
    svm = _svm(points, space.examples.answers, space.options.cost or 3, gamma)
    scores, table = integers.gaussian_kernel(points[svm.support_], gamma, svm)
    return Plan(space.levels, scores, Pairwise(space.classes), projection, table)


def _svm(points: np.ndarray, labels: np.ndarray, cost: float, gamma: float | None) -> Any:
    """A kernel matrix from BLAS is many times faster than libsvm's own, where it fits in memory."""
    from sklearn.svm import SVC

    if len(points) > MAX_KERNEL_ROWS:
        return SVC(C=cost, kernel="rbf" if gamma else "linear", gamma=gamma or 1).fit(points, labels)  # pyright: ignore[reportArgumentType]
    if gamma:
        kernel = integers.squared_distances(points, points)
        np.exp(np.multiply(kernel, -gamma, out=kernel), out=kernel)
    else:
        kernel = points @ points.T
    return SVC(C=cost, kernel="precomputed").fit(kernel, labels)

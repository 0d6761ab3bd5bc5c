"""The training vectors as a classifier sees them: after the reduction, if there is one."""

from collections.abc import Callable
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from ... import cores
from ...protocol.plan.maps import Affine, Pairwise, Vote
from ...protocol.plan.plan import Plan
from ..data.queries import narrow
from ..faces.features import SoftPmh
from . import integers
from .classifiers import find_classifier
from .examples.examples import Examples
from .fitted import Fitted
from .reduction import Reduction, Spectrum, flda, pca, project

FEW_FACES = 1500
SMALL_MATRIX = 1000
LinearFit = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class FeatureSpace:
    """The examples, and the reduction that was fitted to them."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self.options, self.vectors = examples, examples.options, examples.vectors
        self.levels, self.classes = examples.card.inputs.levels, len(examples.card.classes)
        self.reduction = _reduce(examples)

    def projected(self, rows: np.ndarray) -> np.ndarray:
        """Return rows after the reduction, in floating point."""
        return project(rows, self.reduction.directions, 0) if self.reduction else rows

    def rounded(self, fineness: int) -> tuple[Affine | None, float, np.ndarray]:
        """Return the integer projection, its scale, and the vectors exactly as it projects them."""
        if self.reduction is None:
            return None, 1, self.vectors
        affine, scale = integers.projection(
            self.reduction.directions, self.vectors, self.levels, self.options.scale, fineness
        )
        return affine, scale, narrow(project(self.vectors, affine.matrix.astype(float), 0) + affine.offsets)

    def linear(self, fit: LinearFit, *, pairwise: bool = False) -> Fitted:
        """Fit weights and offsets to centred points of unit variance, and fold the reduction into them.

        The least score wins, with a score for each class that is present; or there is one for each pair.
        Training rows project further apart than new ones will, so `fit` is shown their held-out projections.
        """
        mean = self.vectors.mean(axis=0)
        points = self.reduction.unseen.copy() if self.reduction else self.vectors - mean
        spread = np.sqrt(np.vdot(points, points) / len(points)) or 1
        points /= spread
        weights, offsets = fit(points)
        weights = (weights @ self.reduction.directions if self.reduction else weights) / spread
        offsets = offsets - weights @ mean
        present = np.unique(self.examples.answers)

        def plan(fineness: int) -> Plan:
            scores = integers.linear(weights, offsets, self.vectors, self.options.scale, fineness)
            if pairwise:
                return Plan(self.levels, scores, Pairwise(self.classes))
            return Plan(self.levels, scores, Vote(self.classes), tags=narrow(present))

        def predict(rows: np.ndarray) -> np.ndarray:
            scores = project(rows, weights, 0) + offsets
            if not pairwise:
                return present[scores.argmin(axis=1)]
            first, second = np.triu_indices(self.classes, 1)
            return np.array([np.bincount(np.where(row >= 0, first, second)).argmax() for row in scores])

        work = weights.size + len(weights) * integers.SCORE_WORK
        return Fitted(plan, predict, work, () if pairwise else [(weights, offsets)])


def fit_classifier(examples: Examples) -> Fitted:
    """Fit the reduction and the classifier that the examples' options name."""
    # On small matrices BLAS's threads gain little, and on a busy machine they spin for each other.
    threads = 1 if len(examples.vectors) <= SMALL_MATRIX else cores.threads()
    with _blas().limit(limits=threads):
        return find_classifier(str(examples.options.classifier)).fit(FeatureSpace(examples))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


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

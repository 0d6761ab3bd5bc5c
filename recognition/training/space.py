"""The training vectors as a classifier sees them: after the reduction, if there is one."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from ... import cores
from ...protocol.plan.maps import Affine, Pairwise, Vote
from ...protocol.plan.plan import Plan
from ..data.queries import narrow
from ..faces.faces import Faces
from ..faces.features import SoftPmh
from . import integers
from .examples.examples import Examples
from .fitted import Fitted
from .reduction import Reduction, Spectrum, flda, pca, project

FEW_FACES = 1500
"""Up to this many faces are too few for a network, and few enough to gain from stretched copies."""
SMALL_MATRIX = 1000
LinearFit = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class IntegerProjection(NamedTuple):
    """A reduction in integers, which is `scale` times the real one, and the `vectors` as it projects them."""

    affine: Affine | None
    scale: float
    vectors: np.ndarray


class FeatureSpace:
    """The examples, and the reduction that was fitted to them."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self.options, self.vectors = examples, examples.options, examples.vectors
        self.levels, self.classes = examples.card.inputs.levels, len(examples.card.classes)
        self.reduction = _reduce(examples)

    def projected(self, rows: np.ndarray) -> np.ndarray:
        """Return rows after the reduction, in floating point."""
        return project(rows, self.reduction.directions) if self.reduction else rows

    def rounded(self, fineness: int) -> IntegerProjection:
        """Round the reduction to integers. With no reduction, the vectors stay as they are."""
        if self.reduction is None:
            return IntegerProjection(None, 1, self.vectors)
        affine, scale = integers.projection(
            self.reduction.directions, self.vectors, self.levels, self.options.scale, fineness
        )
        projected = project(self.vectors, affine.matrix.astype(float)) + affine.offsets
        return IntegerProjection(affine, scale, narrow(projected))

    def linear(self, fit: LinearFit, *, pairwise: bool = False) -> Fitted:
        """Fit weights and offsets to centred points of unit variance, and fold the reduction into them.

        `fit` gives a score for each class that is present, of which the least wins. With `pairwise` it gives
        one for each pair of classes, which votes for the first unless it is negative. Training rows project
        further apart than new ones will, so `fit` is shown their held-out projections.
        """
        mean = self.vectors.mean(axis=0)
        points = self.reduction.held_out.copy() if self.reduction else self.vectors - mean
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
            scores = project(rows, weights) + offsets
            if not pairwise:
                return present[scores.argmin(axis=1)]
            first, second = np.triu_indices(self.classes, 1)
            votes = np.where(scores >= 0, first, second)
            return np.array([np.bincount(row).argmax() for row in votes])

        work = weights.size + len(weights) * integers.SCORE_WORK
        return Fitted(plan, predict, work, () if pairwise else [(weights, offsets)])


def fit_classifier(examples: Examples) -> Fitted:
    """Fit the reduction and the classifier that the examples' options name."""
    # On small matrices BLAS's threads gain little, and on a busy machine they spin for each other.
    threads = 1 if len(examples.vectors) <= SMALL_MATRIX else cores.threads()
    with _blas().limit(limits=threads):
        return examples.options.declaration.fit(FeatureSpace(examples))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def _reduce(examples: Examples) -> Reduction | None:
    options = examples.options
    if options.reduce == "flda":
        return _fisher(examples)
    if options.reduce == "pca":
        return pca(Spectrum(examples.vectors), options.components)
    return None


def _fisher(examples: Examples) -> Reduction:
    """Return Fisher's directions for the classes, or those for each numeric target in turn."""
    options, vectors = examples.options, _augmented_vectors(examples)
    copies = len(vectors) // len(examples.vectors)
    spectrum, subjects = Spectrum(vectors), np.tile(examples.subjects, copies)
    # Fisher needs classes, so each numeric target is cut at its quartiles.
    labellings = map(_quartiles, examples.answers.T) if options.regression else [examples.answers]
    parts = [
        flda(spectrum, np.tile(labels, copies), subjects, options.shrinkage or 0, options.components, copies)
        for labels in labellings
    ]
    return Reduction(
        np.vstack([part.directions for part in parts]), np.hstack([part.held_out for part in parts])
    )


def _augmented_vectors(examples: Examples) -> np.ndarray:
    """Return the vectors. A few faces show few shapes, so each becomes a longer and a shorter one."""
    inputs, vectors = examples.card.inputs, examples.vectors
    if not isinstance(inputs, Faces) or not examples.options.shrinkage or len(vectors) > FEW_FACES:
        return vectors
    if isinstance(inputs.features, SoftPmh) and inputs.features.grid > 1:
        return inputs.features.stretched(vectors)
    return vectors


def _quartiles(values: np.ndarray) -> np.ndarray:
    """Return the quarter, from 0 to 3, in which each value lies."""
    edges = np.quantile(values, [0.25, 0.5, 0.75])
    # If most values equal the greatest, ties must go up, or all would be in one quarter.
    return np.searchsorted(edges, values, "right" if edges[0] == values.max() else "left")

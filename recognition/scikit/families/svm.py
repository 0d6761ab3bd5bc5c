"""Support-vector machines. A classifier votes between each pair of classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from ....errors import UsageError
from ....protocol.plan.maps import Affine
from ....protocol.plan.operations.indexing import lookup
from ....protocol.plan.operations.maps import squared_distances
from ....protocol.plan.operations.selections import PairwiseVote
from ....protocol.plan.value import apply, public
from ...data.dataset import dense
from ...data.queries import narrow
from ...training.integers import SCORE_WORK
from ...training.svm import check_svm_size, gaussian_kernel, pairwise_weights
from ..source import Candidate, Grid, Source, applied, power_of_two

DUAL_LEVELS = 1 << 14
FACTOR_BITS = 16
DROPPED_BITS = 12
FADED = 14
"""Beyond this exponent, a Gaussian kernel is below a millionth."""


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is an SVM, other than a linear regressor, which `linear` takes."""
    is_kernel_regressor = isinstance(estimator, SVR | NuSVR) and estimator.kernel != "linear"
    return is_kernel_regressor or isinstance(estimator, SVC | NuSVC)


def candidates(estimator: Any, source: Source) -> Iterator[Candidate]:
    """Yield an affine map for a linear kernel, or distances and a table for a Gaussian one."""
    if estimator.kernel not in ("linear", "rbf") or getattr(estimator, "break_ties", False):
        raise UsageError("an SVM needs the linear or rbf kernel, and break_ties=False")
    support, classes = dense(estimator.support_vectors_), len(getattr(estimator, "classes_", ()))
    if not len(support):
        raise UsageError("the SVM has no support vectors, so it predicts a constant; lower epsilon")
    if estimator.kernel == "linear":
        check_svm_size(classes, support.shape[1])
        weights, offsets = pairwise_weights(estimator, support)
        return (_linear(grid.affine(weights, offsets), classes, grid) for grid in source.grids())
    check_svm_size(classes, len(support))
    convert = _pairwise if classes else _one_sum
    return (convert(estimator, support, grid) for grid in source.grids(one_step=source.front.even))


def scores(estimator: Any, source: Source) -> Iterator[Candidate]:
    """Yield a two-class SVC's scores, and not its vote, for one-vs-rest."""
    if estimator.kernel != "rbf":
        return candidates(estimator, source)
    support = dense(estimator.support_vectors_)
    return (_one_sum(estimator, support, grid) for grid in source.grids(one_step=source.front.even))


def _linear(decisions: Affine, classes: int, grid: Grid) -> Candidate:
    work = len(decisions.matrix) * (grid.inputs.length + SCORE_WORK)
    return Candidate(grid.inputs, lambda x: apply(PairwiseVote(classes), applied(decisions, x)), work)


def _pairwise(estimator: Any, support: np.ndarray, grid: Grid) -> Candidate:
    classes, (projection, growth, points) = len(estimator.classes_), grid.embedded(support)
    gallery, table = gaussian_kernel(points, estimator._gamma / growth**2, estimator, grid.fineness)

    def classify(x: Any) -> Any:
        steps = squared_distances(gallery.matrix, applied(projection, x)) >> table.shift
        kernels = lookup(table.entries[0], np.minimum(steps, public(table.entries.size - 1)))
        return apply(PairwiseVote(classes), applied(table.combine, kernels))

    return Candidate(grid.inputs, classify, support.size + len(support) * (classes**2 + SCORE_WORK))


def _one_sum(estimator: Any, support: np.ndarray, grid: Grid) -> Candidate:
    """Convert a regressor, or a classifier of two classes, whose second class has the sum as its score.

    A sum needs a finer kernel than a vote does. So exp(−a − b) is taken as exp(−a)·exp(−b), where a and b
    are the high and the low half of the distance's bits, from two small tables.
    """
    projection, growth, points = grid.embedded(support)
    gamma, bits = estimator._gamma / growth**2, 7 + grid.fineness.bit_length() // 2
    shift = max(int(FADED / gamma).bit_length() - 2 * bits, 0)
    exponents = gamma * 2**shift * np.arange(2**bits)
    half_step = gamma * (2**shift - 1) / 2
    coarse = narrow((2**FACTOR_BITS - 1) * np.exp(-exponents * 2**bits))
    fine = narrow((2**FACTOR_BITS - 1) * np.exp(-exponents - half_step))
    one = (2**FACTOR_BITS - 1) ** 2 / 2**DROPPED_BITS

    duals, offsets = dense(estimator.dual_coef_), estimator.intercept_
    scale = power_of_two(one * DUAL_LEVELS * np.sqrt(grid.fineness) / abs(duals).max())
    if hasattr(estimator, "classes_"):
        duals, offsets = np.vstack([0 * duals, duals]), np.append(0, offsets)
    sums = Affine(narrow(duals * scale / one), narrow(offsets * scale))

    def total(x: Any) -> Any:
        steps = np.minimum(squared_distances(points, applied(projection, x)) >> shift, public(4**bits - 1))
        high = steps >> bits
        low = np.clip(steps - (high << bits), public(0), public(2**bits - 1))
        return applied(sums, (lookup(coarse, high) * lookup(fine, low)) >> DROPPED_BITS)

    return Candidate(grid.inputs, total, support.size + len(support) * SCORE_WORK, scale)

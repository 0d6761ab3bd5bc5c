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
from ..candidate import Candidate, apply_affine, next_power_of_two
from ..grid import Grid
from ..quantizer import Quantizer

DUAL_LEVELS = 1 << 14
FACTOR_ONE = (1 << 16) - 1
"""This stands for 1 in the two tables whose product is a kernel's value."""
DROPPED_BITS = 12
"""That product loses this many low bits, to keep the sum narrow."""
FADED = 14
"""Beyond this exponent, a Gaussian kernel is below a millionth."""


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is an SVM, other than a linear regressor, which `linear` takes."""
    is_kernel_regressor = isinstance(estimator, SVR | NuSVR) and estimator.kernel != "linear"
    return is_kernel_regressor or isinstance(estimator, SVC | NuSVC)


def candidates(estimator: Any, quantizer: Quantizer) -> Iterator[Candidate]:
    """Yield an affine map for a linear kernel, or distances and a table for a Gaussian one."""
    if estimator.kernel not in ("linear", "rbf") or getattr(estimator, "break_ties", False):
        raise UsageError("an SVM needs the linear or rbf kernel, and break_ties=False")
    support = dense(estimator.support_vectors_)
    classes = len(getattr(estimator, "classes_", ()))
    if not len(support):
        raise UsageError("the SVM has no support vectors, so it predicts a constant; lower epsilon")
    if estimator.kernel == "linear":
        check_svm_size(classes, support.shape[1])
        weights, offsets = pairwise_weights(estimator, support)
        return (
            _linear_vote(grid.integer_scores(weights, offsets), classes, grid) for grid in quantizer.grids()
        )
    check_svm_size(classes, len(support))
    convert = _kernel_vote if classes else _kernel_sum
    return (
        convert(estimator, support, grid)
        for grid in quantizer.grids(one_step=quantizer.preprocessing.scales_evenly)
    )


def scores(estimator: Any, quantizer: Quantizer) -> Iterator[Candidate]:
    """Yield a two-class SVC's scores, and not its vote, for one-vs-rest."""
    if estimator.kernel != "rbf":
        return candidates(estimator, quantizer)
    support = dense(estimator.support_vectors_)
    return (
        _kernel_sum(estimator, support, grid)
        for grid in quantizer.grids(one_step=quantizer.preprocessing.scales_evenly)
    )


def _linear_vote(decisions: Affine, classes: int, grid: Grid) -> Candidate:
    work = len(decisions.matrix) * (grid.inputs.length + SCORE_WORK)
    return Candidate(grid.inputs, lambda x: apply(PairwiseVote(classes), apply_affine(decisions, x)), work)


def _kernel_vote(estimator: Any, support: np.ndarray, grid: Grid) -> Candidate:
    classes = len(estimator.classes_)
    projection, distance_scale, points = grid.embed(support)
    gallery, table = gaussian_kernel(points, estimator._gamma / distance_scale**2, estimator, grid.fineness)

    def classify(x: Any) -> Any:
        steps = squared_distances(gallery.matrix, apply_affine(projection, x)) >> table.shift
        kernels = lookup(table.entries[0], np.minimum(steps, public(table.entries.size - 1)))
        return apply(PairwiseVote(classes), apply_affine(table.combine, kernels))

    return Candidate(grid.inputs, classify, support.size + len(support) * (classes**2 + SCORE_WORK))


def _kernel_sum(estimator: Any, support: np.ndarray, grid: Grid) -> Candidate:
    """Convert a regressor, or a classifier of two classes, whose second class has the sum as its score.

    A sum needs a finer kernel than a vote does. So exp(−a − b) is taken as exp(−a)·exp(−b), where a and b
    are the high and the low half of the distance's bits, from two small tables.
    """
    projection, distance_scale, points = grid.embed(support)
    gamma = estimator._gamma / distance_scale**2
    table_bits = 7 + grid.fineness.bit_length() // 2
    # Squared distances are counted in steps of 2^shift, so that the tables reach to where the kernel fades.
    shift = max(int(FADED / gamma).bit_length() - 2 * table_bits, 0)
    exponents = gamma * 2**shift * np.arange(2**table_bits)
    half_step = gamma * (2**shift - 1) / 2
    coarse = narrow(FACTOR_ONE * np.exp(-exponents * 2**table_bits))
    fine = narrow(FACTOR_ONE * np.exp(-exponents - half_step))
    kernel_one = FACTOR_ONE**2 / 2**DROPPED_BITS

    duals, offsets = dense(estimator.dual_coef_), estimator.intercept_
    scale = next_power_of_two(kernel_one * DUAL_LEVELS * np.sqrt(grid.fineness) / abs(duals).max())
    if hasattr(estimator, "classes_"):
        duals, offsets = np.vstack([np.zeros_like(duals), duals]), np.append(0, offsets)
    sums = Affine(narrow(duals * scale / kernel_one), narrow(offsets * scale))

    def total(x: Any) -> Any:
        distances = squared_distances(points, apply_affine(projection, x))
        steps = np.minimum(distances >> shift, public(4**table_bits - 1))
        high = steps >> table_bits
        # The clip changes no value. It tells the tracer that the remainder fits the table.
        low = np.clip(steps - (high << table_bits), public(0), public(2**table_bits - 1))
        kernels = (lookup(coarse, high) * lookup(fine, low)) >> DROPPED_BITS
        return apply_affine(sums, kernels)

    return Candidate(grid.inputs, total, support.size + len(support) * SCORE_WORK, scale)

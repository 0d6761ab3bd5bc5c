"""Fitting scikit-learn's one-against-one SVMs, and turning them into integer maps."""

from itertools import combinations
from math import comb
from typing import Any, NamedTuple

import numpy as np

from ...arithmetic import ceil_div
from ...errors import UsageError
from ...protocol.plan.maps import Affine, Euclidean, Table
from ...protocol.plan.node import MAX_ROWS
from ...protocol.plan.spec import MAX_TABLE_BITS
from ..data.dataset import dense
from ..data.queries import narrow
from .integers import squared_distances

MAX_KERNEL_ROWS = 10_000
MAX_PAIR_WEIGHTS = 1 << 26
KERNEL_ERROR = 0.006
"""A kernel's table may add this error to an SVM's decision, whose margin is 1."""
KERNEL_ONE = (1 << 12) - 1
"""This entry of a table stands for a kernel value of 1."""
FEWEST_TABLE_BITS = 4
SAMPLED_DISTANCES = 200_000


def check_svm_size(classes: int, width: int) -> None:
    """Refuse an SVM whose `width` weights for each pair of classes would not fit in memory."""
    pairs = comb(classes, 2)
    if pairs > MAX_ROWS or pairs * width > MAX_PAIR_WEIGHTS:
        raise UsageError(
            f"an SVM for {classes:,} classes needs {pairs:,} rows of {width:,} weights, which is over the "
            "limit; logistic regression has one row for each class"
        )


def fit_svm(points: np.ndarray, labels: np.ndarray, cost: float, gamma: float | None) -> Any:
    """Fit an SVC with a Gaussian kernel, or a linear one if `gamma` is None."""
    from sklearn.svm import SVC

    if len(points) > MAX_KERNEL_ROWS:
        return SVC(C=cost, kernel="rbf" if gamma else "linear", gamma=gamma or 1).fit(points, labels)  # pyright: ignore[reportArgumentType]
    # A kernel matrix from BLAS is many times faster than libsvm's own, where it fits in memory.
    if gamma:
        kernel = squared_distances(points, points)
        np.exp(np.multiply(kernel, -gamma, out=kernel), out=kernel)
    else:
        kernel = points @ points.T
    return SVC(C=cost, kernel="precomputed").fit(kernel, labels)


# scikit-learn sorts the support vectors by class. A vector of class i has a dual coefficient against each
# other class j, in row j of `dual_coef_` if j < i, and in row j − 1 if j > i.


def pairwise_weights(svm: Any, support: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of classes' weighted sum of the support vectors, and its offset."""
    boundaries = np.cumsum(svm.n_support_)[:-1]
    by_class = zip(np.hsplit(dense(svm.dual_coef_), boundaries), np.vsplit(support, boundaries), strict=True)
    sums = np.array([duals @ vectors for duals, vectors in by_class])
    first, second = np.triu_indices(len(sums), 1)
    return _first_class_positive(sums[first, second - 1] + sums[second, first], svm)


def _pairwise_duals(svm: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of classes' weights on the kernel values, and its offset."""
    duals, classes = dense(svm.dual_coef_), range(len(svm.classes_))
    class_of_vector = np.repeat(classes, svm.n_support_)
    weights = np.zeros((comb(len(classes), 2), len(class_of_vector)))
    for row, (first, second) in zip(weights, combinations(classes, 2), strict=True):
        in_first, in_second = class_of_vector == first, class_of_vector == second
        row[in_first] = duals[second - 1, in_first]
        row[in_second] = duals[first, in_second]
    return _first_class_positive(weights, svm)


def _first_class_positive(weights: np.ndarray, svm: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and offsets with signs such that a positive score is a vote for the first class."""
    if len(weights) == 1:  # with two classes, and only then, scikit-learn's positive side is the second
        return -weights, -svm.intercept_
    return weights, svm.intercept_


def gaussian_kernel(
    support: np.ndarray, gamma: float, svm: Any, fineness: int = 1
) -> tuple[Euclidean, Table]:
    """Return the squared distances to the support vectors, and the table that makes decisions of them."""
    duals, offsets = _pairwise_duals(svm)
    one = min(KERNEL_ONE * fineness**2, 1 << 24)
    table = _smallest_table(support, gamma, duals, one, fineness)
    factor = one / abs(duals).max()
    decisions = Affine(narrow(factor * duals), narrow(factor * one * offsets))
    return Euclidean(narrow(support)), Table(table.shift, narrow(table.entries[None]), decisions)


class _KernelTable(NamedTuple):
    """A squared distance d has the kernel value entries[d >> shift], or else the last entry."""

    shift: int
    entries: np.ndarray
    error: float  # the RMS error that it adds to the decisions


def _smallest_table(
    support: np.ndarray, gamma: float, duals: np.ndarray, one: int, fineness: int
) -> _KernelTable:
    """Return the smallest table of one·exp(−γ·distance) that is close enough, or else the largest allowed."""
    # Support vectors lie near the boundaries, so they stand in for the queries that rounding could move.
    queries = support[:: ceil_div(len(support) ** 2, SAMPLED_DISTANCES)]
    distances = squared_distances(queries, support)
    exact = np.exp(-gamma * distances)

    def measured(bits: int, reach_bits: int) -> _KernelTable:
        shift = max(reach_bits - bits, 0)
        middles = (np.arange(1 << bits) + 0.5) * 2**shift - 0.5
        entries = np.rint(one * np.exp(-gamma * middles))
        indices = np.minimum(distances / 2**shift, len(entries) - 1).astype(int)
        errors = entries[indices] / one - exact
        errors[distances == 0] = 0  # a real query is not itself a support vector
        return _KernelTable(shift, entries, np.sqrt(np.square(errors @ duals.T).mean()))

    # A table reaches past the distances seen or to where the kernel has faded, or else half as far.
    faded = (7 + np.log(fineness)) / gamma
    reach_bits = int(min(1.25 * distances.max(), faded)).bit_length()
    bits = FEWEST_TABLE_BITS
    while True:
        best = min(measured(bits, reach_bits), measured(bits, reach_bits - 1), key=lambda table: table.error)
        if best.error < KERNEL_ERROR / fineness or bits == MAX_TABLE_BITS:
            return best
        bits += 1

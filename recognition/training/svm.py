"""Fitting scikit-learn's one-against-one SVMs, and turning them into integer maps."""

from math import comb
from typing import Any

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
"""The error that a kernel's table may add to an SVM's decision, whose margin is 1."""
KERNEL_ONE = (1 << 12) - 1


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


def pairwise_weights(svm: Any, support: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of classes' weighted sum of the support vectors, and its offset."""
    duals, ends = dense(svm.dual_coef_), np.cumsum(svm.n_support_)[:-1]
    # shares[i][j] is what class i's vectors add against the jth of the other classes.
    shares = np.array([a @ b for a, b in zip(np.hsplit(duals, ends), np.vsplit(support, ends), strict=True)])
    first, second = np.triu_indices(len(shares), 1)
    return _first_class_positive(shares[first, second - 1] + shares[second, first], svm)


def _pairwise_duals(svm: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of classes' weights on the kernel values, and its offset."""
    duals, owners = dense(svm.dual_coef_), np.arange(len(svm.classes_)).repeat(svm.n_support_)
    pairs = zip(*np.triu_indices(len(svm.classes_), 1), strict=True)
    weights = np.array([duals[j - 1] * (owners == i) + duals[i] * (owners == j) for i, j in pairs])
    return _first_class_positive(weights, svm)


def _first_class_positive(weights: np.ndarray, svm: Any) -> tuple[np.ndarray, np.ndarray]:
    """With two classes, and only then, scikit-learn's positive side is the second."""
    return (-weights, -svm.intercept_) if len(weights) == 1 else (weights, svm.intercept_)


def gaussian_kernel(
    support: np.ndarray, gamma: float, svm: Any, fineness: int = 1
) -> tuple[Euclidean, Table]:
    """Return distances to the support vectors, and the smallest close enough table of exp(−γ·distance)."""
    duals, offsets = _pairwise_duals(svm)
    # Support vectors lie near the boundaries, so they stand in for the queries that rounding could move.
    distances = squared_distances(support[:: ceil_div(len(support) ** 2, 200_000)], support)
    exact, apart = np.exp(-gamma * distances), distances > 0
    one = min(KERNEL_ONE * fineness**2, 1 << 24)

    def table(bits: int, shift: int) -> tuple[float, int, np.ndarray]:
        middles = (np.arange(1 << bits) + 0.5) * 2**shift - 0.5
        entries = np.rint(one * np.exp(-gamma * middles))
        looked_up = entries[np.minimum(distances / 2**shift, len(entries) - 1).astype(int)] / one
        return np.sqrt(np.square((looked_up - exact) * apart @ duals.T).mean()), shift, entries

    # The table reaches past the distances seen or to where the kernel has faded, or half as far.
    reach = int(min(1.25 * distances.max(), (7 + np.log(fineness)) / gamma)).bit_length()
    for bits in range(4, MAX_TABLE_BITS + 1):
        trials = [table(bits, max(reach - bits - less, 0)) for less in (0, 1)]
        error, shift, entries = min(trials, key=lambda trial: trial[0])
        if error < KERNEL_ERROR / fineness:
            break
    factor = one / abs(duals).max()
    combine = Affine(narrow(factor * duals), narrow(factor * one * offsets))
    return Euclidean(narrow(support)), Table(shift, narrow(entries[None]), combine)  # pyright: ignore[reportPossiblyUnboundVariable]

"""From fitted floating-point classifiers to the integer maps of a plan."""

from itertools import combinations
from typing import Any

import numpy as np

from ...errors import UsageError
from ...protocol.plan.maps import Affine, Euclidean
from ...protocol.plan.plan import Table
from ...protocol.plan.spec import MAX_BITS, MAX_TABLE_BITS
from ..data.queries import narrow
from .reduction import project

ROUNDING = 0.003
"""The error that rounding weights may add to a score, as a share of the scores' spread."""
KERNEL_ERROR = 0.006
"""The error that a kernel's table may add to an SVM's decision, whose margin is 1."""
KERNEL_ONE = (1 << 12) - 1


def enough_scale(weights: np.ndarray, rows: np.ndarray) -> float:
    """The least factor at which rounding the weights hardly moves their scores on these rows."""
    rows = rows[:: -(-len(rows) // 1000)]
    spread = np.sqrt(project(rows, weights, 0).var(axis=0).mean())
    noise = np.sqrt(rows.var(axis=0, dtype=np.float32).sum() / 12)
    largest = max(abs(weights).max(), 1e-100)
    return float(np.clip(noise / max(ROUNDING * spread, 1e-200), 8 / largest, (1 << 20) / largest))


def projection(
    directions: np.ndarray, rows: np.ndarray, levels: int, scale: float | None
) -> tuple[Affine, float]:
    """round(S·W)·(x − round(mean)), and S, which by default also keeps squared distances within bounds."""
    reach = float(np.linalg.norm(abs(directions).sum(axis=1))) * levels
    scale = scale or min(enough_scale(directions, rows), 2 ** (MAX_BITS / 2 - 2) / reach)
    matrix = _weights(directions, scale)
    return Affine(matrix, narrow(-(matrix.astype(float) @ np.rint(rows.mean(axis=0))))), scale


def linear(weights: np.ndarray, offsets: np.ndarray, rows: np.ndarray, scale: float | None) -> Affine:
    """A multiple of weights·x + offsets that is exact at the rows' mean. `scale` is for the longest row."""
    longest = np.linalg.norm(weights, axis=1).max()
    if not longest > 0:
        raise UsageError("the classifier found nothing that parts the classes")
    factor = scale / longest if scale else enough_scale(weights, rows)
    matrix, mean = _weights(weights, factor), rows.mean(axis=0)
    return Affine(matrix, narrow(factor * (weights @ mean + offsets) - matrix @ mean))


def least_wins(weights: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores whose least is the greatest logit. A single logit is that of the second of two classes."""
    if len(weights) == 1:
        weights, offsets = np.vstack([-weights, weights]), np.hstack([-offsets, offsets])
    return weights.mean(axis=0) - weights, offsets.mean() - offsets


def pairwise_duals(svm: Any) -> tuple[np.ndarray, np.ndarray]:
    """From a fitted SVC: each pair of classes' weights on the support vectors, and its offset."""
    owners = np.arange(len(svm.classes_)).repeat(svm.n_support_)
    duals = np.array(
        [
            svm.dual_coef_[j - 1] * (owners == i) + svm.dual_coef_[i] * (owners == j)
            for i, j in combinations(range(len(svm.classes_)), 2)
        ]
    )
    sign = -1 if len(duals) == 1 else 1  # with two classes, scikit-learn's positive side is the second
    return sign * duals, sign * svm.intercept_


def gaussian_kernel(support: np.ndarray, gamma: float, svm: Any) -> tuple[Euclidean, Table]:
    """Distances to the support vectors, and the smallest table of exp(−γ·distance) that is close enough."""
    duals, offsets = pairwise_duals(svm)
    # Support vectors lie near the boundaries, so they stand in for the queries that rounding could move.
    distances = squared_distances(support[:: -(-len(support) // 300)], support)
    exact, apart = np.exp(-gamma * distances), distances > 0

    def table(bits: int, shift: int) -> tuple[float, int, np.ndarray]:
        middles = (np.arange(1 << bits) + 0.5) * 2**shift - 0.5
        entries = np.rint(KERNEL_ONE * np.exp(-gamma * middles))
        looked_up = entries[np.minimum(distances // 2**shift, len(entries) - 1).astype(int)] / KERNEL_ONE
        return np.sqrt(np.square((looked_up - exact) * apart @ duals.T).mean()), shift, entries

    # The table reaches past the distances seen or to where the kernel has faded, or half as far.
    reach = int(min(1.25 * distances.max(), 7 / gamma)).bit_length()

    def best(bits: int) -> tuple[float, int, np.ndarray]:
        return min((table(bits, max(reach - bits - less, 0)) for less in (0, 1)), key=lambda found: found[0])

    bits = next((bits for bits in range(4, MAX_TABLE_BITS) if best(bits)[0] < KERNEL_ERROR), MAX_TABLE_BITS)
    _, shift, entries = best(bits)
    factor = KERNEL_ONE / abs(duals).max()
    combine = Affine(narrow(factor * duals), narrow(factor * KERNEL_ONE * offsets))
    return Euclidean(narrow(support)), Table(shift, narrow(entries[None]), combine)


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    origin = np.rint(second.mean(axis=0))
    first, second = first - origin, second - origin
    distances = first @ second.T
    distances *= -2
    distances += np.square(first).sum(axis=1)[:, None]
    distances += np.square(second).sum(axis=1)
    return np.maximum(distances, 0, out=distances)


def _weights(weights: np.ndarray, scale: float) -> np.ndarray:
    matrix = narrow(weights * scale)
    if not matrix.any():
        raise UsageError("the scale rounds every weight to zero; raise --scale")
    return matrix

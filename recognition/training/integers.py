"""From fitted floating-point classifiers to the integer maps of a plan."""

import numpy as np

from ...arithmetic import ceil_div
from ...errors import UsageError
from ...protocol.plan.maps import Affine
from ...protocol.plan.node import MAX_BITS
from ..data.queries import narrow
from .reduction import project

ROUNDING = 0.003
"""The error that rounding weights may add to a score, as a share of the scores' spread."""
SCORE_WORK = 50
"""Selecting among scores takes about as long, for each, as this many multiplications."""
MOST_SAMPLED = 1000


def sufficient_scale(weights: np.ndarray, rows: np.ndarray, fineness: int) -> float:
    """Return `fineness` times the least factor at which rounding the weights hardly moves the scores."""
    rows = rows[:: ceil_div(len(rows), MOST_SAMPLED)]
    spread = np.sqrt(project(rows, weights[:: ceil_div(len(weights), MOST_SAMPLED)], 0).var(axis=0).mean())
    noise = np.sqrt(rows.var(axis=0, dtype=np.float32).sum() / 12)
    largest = max(abs(weights).max(), 1e-100)
    return fineness * float(np.clip(noise / max(ROUNDING * spread, 1e-200), 8 / largest, (1 << 20) / largest))


def projection(
    directions: np.ndarray, rows: np.ndarray, levels: int, scale: float | None, fineness: int = 1
) -> tuple[Affine, float]:
    """Return round(S·W)·(x − round(mean)), and S, which by default keeps squared distances within bounds."""
    reach = float(np.linalg.norm(abs(directions).sum(axis=1))) * levels
    scale = scale or min(sufficient_scale(directions, rows, fineness), 2 ** (MAX_BITS / 2 - 2) / reach)
    matrix = _weights(directions, scale)
    return Affine(matrix, narrow(-(matrix.astype(float) @ np.rint(rows.mean(axis=0))))), scale


def linear(
    weights: np.ndarray, offsets: np.ndarray, rows: np.ndarray, scale: float | None, fineness: int = 1
) -> Affine:
    """Return a multiple of weights·x + offsets, exact at the rows' mean. `scale` is for the longest row."""
    longest = np.linalg.norm(weights, axis=1).max()
    if not longest > 0:
        raise UsageError("the classifier found nothing that parts the classes")
    factor = scale / longest if scale else sufficient_scale(weights, rows, fineness)
    matrix, mean = _weights(weights, factor), rows.mean(axis=0)
    return Affine(matrix, narrow(factor * (weights @ mean + offsets) - matrix @ mean))


def logits_to_scores(weights: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return scores whose least is the greatest logit. A single logit is the second class's."""
    if len(weights) == 1:
        weights, offsets = np.vstack([-weights, weights]), np.hstack([-offsets, offsets])
    return weights.mean(axis=0) - weights, offsets.mean() - offsets


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the squared distance from each row of `first` to each of `second`."""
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

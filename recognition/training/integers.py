"""From fitted floating-point classifiers to the integer maps of a plan.

Throughout training, `fineness` is a factor on the precision of rounding. It is 1 unless that loses answers.
"""

import numpy as np

from ...arithmetic import ceil_div
from ...errors import UsageError
from ...protocol.plan.maps import Affine
from ...protocol.plan.node import MAX_BITS
from ..data.queries import narrow
from .reduction import project

ROUNDING = 0.003
"""Rounding the weights may add this error to a score, as a share of the scores' spread."""
SCORE_WORK = 50
"""Selecting among scores takes about as long, for each, as this many multiplications."""
MOST_SAMPLED = 1000


def sufficient_scale(weights: np.ndarray, rows: np.ndarray, fineness: int) -> float:
    """Return `fineness` times the least factor at which rounding the weights hardly moves the scores."""
    rows = rows[:: ceil_div(len(rows), MOST_SAMPLED)]
    scores = project(rows, weights[:: ceil_div(len(weights), MOST_SAMPLED)])
    spread = np.sqrt(scores.var(axis=0).mean())
    # Rounding adds to each weight an error with a variance of 1/12.
    noise = np.sqrt(rows.var(axis=0, dtype=np.float32).sum() / 12)
    scale = noise / max(ROUNDING * spread, 1e-200)
    # Whatever the rows, the largest weight gets from 3 to 20 bits.
    largest = max(abs(weights).max(), 1e-100)
    return fineness * float(np.clip(scale, (1 << 3) / largest, (1 << 20) / largest))


def projection(
    directions: np.ndarray, rows: np.ndarray, levels: int, scale: float | None, fineness: int = 1
) -> tuple[Affine, float]:
    """Return round(S·W)·(x − round(mean)), and S, which by default keeps squared distances within bounds."""
    if not scale:
        longest_projection = float(np.linalg.norm(abs(directions).sum(axis=1))) * levels
        scale = min(
            sufficient_scale(directions, rows, fineness), 2 ** (MAX_BITS / 2 - 2) / longest_projection
        )
    matrix = _rounded_weights(directions, scale)
    offsets = -(matrix.astype(float) @ np.rint(rows.mean(axis=0)))
    return Affine(matrix, narrow(offsets)), scale


def linear(
    weights: np.ndarray, offsets: np.ndarray, rows: np.ndarray, scale: float | None, fineness: int = 1
) -> Affine:
    """Return a multiple of weights·x + offsets, exact at the rows' mean. `scale` is for the longest row."""
    longest = np.linalg.norm(weights, axis=1).max()
    if not longest > 0:
        raise UsageError("the classifier found nothing that parts the classes")
    factor = scale / longest if scale else sufficient_scale(weights, rows, fineness)
    matrix, mean = _rounded_weights(weights, factor), rows.mean(axis=0)
    return Affine(matrix, narrow(factor * (weights @ mean + offsets) - matrix @ mean))


def logits_to_scores(weights: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn logits into scores, of which the least wins. A single logit is the second class's."""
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


def _rounded_weights(weights: np.ndarray, scale: float) -> np.ndarray:
    matrix = narrow(weights * scale)
    if not matrix.any():
        raise UsageError("the scale rounds every weight to zero; raise --scale")
    return matrix

"""Statistics of a picture's texture, which tell a crop of a face from a crop of something else."""

import numpy as np
from PIL import Image

SIDE = 48
"""The statistics are measured on a square of this side, and on its half and its quarter."""
STATISTICS = 42


def texture_statistics(image: np.ndarray) -> np.ndarray:
    """Return a picture's contrast, eight statistics of its edges at each of three scales, and its layout."""
    square = np.asarray(Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BOX), float)
    contrast = square.std() + 1
    whole = (square - square.mean()) / contrast
    half, quarter = _block_means(whole, 2), _block_means(whole, 4)
    return np.concatenate([[np.log(contrast)], _edges(whole), _edges(half), _edges(quarter), _layout(half)])


def _layout(square: np.ndarray) -> np.ndarray:
    """Return the brightness and the share of the detail in each cell of a 3 by 3 grid."""
    cell = len(square) // 3
    strength = np.hypot(*np.gradient(square)) + 1e-3
    brightness = _block_means(square, cell).ravel()[:-1]  # the last follows from the others, as the mean is 0
    return np.concatenate([brightness, np.log(_block_means(strength / strength.mean(), cell).ravel() + 0.1)])


def _edges(square: np.ndarray) -> list[float]:
    """Return eight statistics of the strength and direction of a square's edges."""
    down, across = np.gradient(square)
    gradient = across + 1j * down
    strength = abs(gradient) + 1e-3
    mean_strength = strength.mean()
    # Squaring doubles the angle, so that the two sides of a line count as one direction.
    direction = (gradient / strength) ** 2
    strength /= mean_strength
    edges = direction * strength
    middle = slice(len(square) // 4, -(len(square) // 4))
    return [
        np.log(mean_strength),
        np.log(np.sqrt(strength).mean()),  # how much of the picture is flat
        np.log(np.square(strength).mean()),  # how far the strongest edges stand out
        np.log(strength[middle, middle].mean() + 0.1),  # how much of the detail is in the middle
        edges.mean().real,  # upright edges against level ones
        edges.mean().imag,  # one diagonal against the other
        (edges * direction).mean().real,  # upright and level edges against diagonal ones
        abs(_block_means(edges, 4)).mean(),  # how well neighbouring edges line up
    ]


def _block_means(square: np.ndarray, side: int) -> np.ndarray:
    """Return the mean of each block of `side` by `side` values."""
    count = len(square) // side
    return square.reshape(count, side, count, side).mean(axis=(1, 3))

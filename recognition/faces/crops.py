"""Tight crops of faces, which can be aligned even when the detector finds nothing in them.

The detector misses profiles, tilted heads and covered faces. If a model was trained on tight crops, such a
picture is still usable with its eyes in their usual places. To tell it from a picture that holds no face,
the card describes the training pictures by the mean and spread of a few statistics of their texture.
"""

from collections.abc import Sequence
from contextlib import closing
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from PIL import Image

from ... import cores
from ...errors import UsageError
from ...protocol.plan.node import Public
from ..data.frames import has_frames
from ..data.images import read_image
from ..data.queries import Real

SIDE = 48
"""The statistics are measured on a square of this side, and on its half and its quarter."""
STATISTICS = 42
FARTHEST = 92
"""The greatest squared Mahalanobis distance from the mean. About 94% of FER2013 is within it."""
FARTHEST_WITH_HEAD = 250
"""The same for a picture in which a cascade sees some sign of a turned head."""
SIZE_TOLERANCE = 1.5
SHAPE_TOLERANCE = 1.1
LEAST_CONTRAST = 3
"""A picture whose grey levels have a smaller standard deviation than this is blank."""
SEARCHED, MEASURED = 100, 1000
"""How many of the training pictures are searched for their eyes, and how many have their texture measured."""
FEWEST_FOUND = 10
TIGHT = 0.22
"""In a tight crop the eyes are at least this far apart, as a fraction of the longer side."""
MOST_LOOSE = 0.05
"""The share of faces that may seem smaller than that, because the detector sometimes errs."""

Fraction = Annotated[float, Meta(ge=0, le=1)]
Statistics = Annotated[tuple[Real, ...], Meta(min_length=STATISTICS, max_length=STATISTICS)]


class Crops(Public, frozen=True):
    """What a training set of tight crops looks like.

    `eyes` is the usual (left x, left y, right x, right y), in fractions of the width and height. `widest`
    is the greatest width in pixels, and `shapes` the least and greatest ratio of width to height. `mean`
    is that of the texture statistics, and `precision` is the inverse of their covariance.
    """

    eyes: tuple[Fraction, Fraction, Fraction, Fraction]
    widest: Real
    shapes: tuple[Real, Real]
    mean: Statistics
    precision: Annotated[tuple[Statistics, ...], Meta(min_length=STATISTICS, max_length=STATISTICS)]

    def __post_init__(self) -> None:
        if self.eyes[2] - self.eyes[0] < TIGHT / 2:
            raise UsageError("the usual eyes of a model's crops must be apart")

    def resembles(self, image: np.ndarray) -> bool:
        """Say whether a picture has the size, shape and texture of the training pictures."""
        from .detector import hints_at_turned_head

        height, width = image.shape
        narrowest, broadest = self.shapes
        if width > SIZE_TOLERANCE * self.widest or image.std() < LEAST_CONTRAST:
            return False
        if not narrowest / SHAPE_TOLERANCE <= width / height <= broadest * SHAPE_TOLERANCE:
            return False
        difference = _texture(image) - self.mean
        distance = float(difference @ np.array(self.precision) @ difference)
        return distance <= FARTHEST or (distance <= FARTHEST_WITH_HEAD and hints_at_turned_head(image))

    def pupils(self, image: np.ndarray) -> np.ndarray:
        """Return the usual places of the two pupils, in a picture's pixels."""
        return np.reshape(self.eyes, (2, 2)) * image.shape[::-1] - 0.5


def describe_crops(pictures: Sequence[Any]) -> Crops | None:
    """Describe a training set from a sample of it, or return None unless its pictures are tight crops."""
    order = np.random.default_rng(0).permutation(len(pictures))[:MEASURED].tolist()
    sample = [pictures[row] for row in order]
    if any(map(has_frames, sample)) or (eyes := _usual_eyes(sample[:SEARCHED])) is None:
        return None

    def measure(picture: Any) -> tuple[tuple[int, ...], np.ndarray] | None:
        image = _readable(picture)
        return None if image is None else (image.shape, _texture(image))

    shapes, textures = zip(*filter(None, cores.map_ahead(measure, sample)), strict=True)
    heights, widths = np.transpose(shapes)
    mean, precision = _typical(np.array(textures))
    return Crops(
        eyes=tuple(eyes.clip(0, 1).round(3).ravel().tolist()),
        widest=float(widths.max()),
        shapes=(float(min(widths / heights)), float(max(widths / heights))),
        mean=tuple(mean.round(3).tolist()),
        precision=tuple(map(tuple, precision.round(2).tolist())),
    )


def _typical(textures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and precision without the strangest rows, as data sets hold some faceless pictures."""

    def precision_of(rows: np.ndarray) -> np.ndarray:
        covariance = np.cov(rows.T)
        # A few pictures understate the spread in some directions, so each statistic is given a little more.
        return np.linalg.inv(covariance + np.diag(np.diag(covariance) * 5 / len(rows) + 1e-5))

    differences = textures - textures.mean(axis=0)
    distances = (differences @ precision_of(textures) * differences).sum(axis=1)
    typical = textures[distances <= np.quantile(distances, 0.95)]
    return typical.mean(axis=0), precision_of(typical)


def _usual_eyes(pictures: Sequence[Any]) -> np.ndarray | None:
    """Return the median pupils as fractions of the size, or None unless the pictures are tight crops."""
    from .detector import largest_face
    from .geometry import distance, size_of

    def search(picture: Any) -> tuple[np.ndarray, np.ndarray] | None:
        image = _readable(picture)
        face = None if image is None else largest_face(image, quick=True)
        return None if image is None or face is None else (face.eyes.pupils, size_of(image))

    tight, loose = [], 0
    with closing(cores.map_ahead(search, pictures)) as results:
        for pupils, size in filter(None, results):
            if distance(pupils) >= TIGHT * size.max():
                tight.append((pupils + 0.5) / size)
            else:
                loose += 1
            if loose > MOST_LOOSE * len(pictures):
                return None
    return np.median(tight, axis=0) if len(tight) >= max(FEWEST_FOUND, len(pictures) / 2) else None


def _readable(picture: Any) -> np.ndarray | None:
    try:
        return read_image(picture)
    except UsageError:
        return None  # training reports it, when it reads every picture


def _texture(image: np.ndarray) -> np.ndarray:
    """Return a picture's contrast, eight statistics of its edges at each of three scales, and its layout."""
    square = np.asarray(Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BOX), float)
    contrast = square.std() + 1
    whole = (square - square.mean()) / contrast
    half, quarter = _blocks(whole, 2), _blocks(whole, 4)
    return np.concatenate([[np.log(contrast)], _edges(whole), _edges(half), _edges(quarter), _layout(half)])


def _layout(square: np.ndarray) -> np.ndarray:
    """Return the brightness and the share of the detail in each cell of a 3 by 3 grid."""
    cell = len(square) // 3
    strength = np.hypot(*np.gradient(square)) + 1e-3
    brightness = _blocks(square, cell).ravel()[:-1]  # the last follows from the others, as the mean is 0
    return np.concatenate([brightness, np.log(_blocks(strength / strength.mean(), cell).ravel() + 0.1)])


def _edges(square: np.ndarray) -> list[float]:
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
        abs(_blocks(edges, 4)).mean(),  # how well neighbouring edges line up
    ]


def _blocks(square: np.ndarray, side: int) -> np.ndarray:
    """Return the mean of each block of `side` by `side` values."""
    count = len(square) // side
    return square.reshape(count, side, count, side).mean(axis=(1, 3))

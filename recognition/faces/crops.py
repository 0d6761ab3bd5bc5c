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

from ... import cores
from ...errors import UsageError
from ...protocol.plan.node import Public
from ..data.frames import has_frames
from ..data.images import read_image
from ..data.queries import Real
from .texture import STATISTICS, texture_statistics

FARTHEST = 92
"""A face is within this squared Mahalanobis distance of the mean, as about 94% of FER2013 is."""
FARTHEST_WITH_HEAD = 250
"""A picture may be this far if a cascade sees some sign of a turned head in it."""
SIZE_TOLERANCE = 1.5
SHAPE_TOLERANCE = 1.1
LEAST_CONTRAST = 3
"""A picture whose grey levels have a smaller standard deviation than this is blank."""
SEARCHED, MEASURED = 100, 1000
"""This many training pictures are searched for their eyes, and this many have their texture measured."""
FEWEST_FOUND = 10
TIGHT = 0.22
"""In a tight crop the eyes are at least this far apart, as a fraction of the longer side."""
MOST_LOOSE = 0.05
"""This share of the faces may seem smaller than that, because the detector sometimes errs."""

Fraction = Annotated[float, Meta(ge=0, le=1)]
Statistics = Annotated[tuple[Real, ...], Meta(min_length=STATISTICS, max_length=STATISTICS)]


class Crops(Public, frozen=True):
    """A description of a training set of tight crops.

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
        left_x, _, right_x, _ = self.eyes
        if right_x - left_x < TIGHT / 2:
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
        difference = texture_statistics(image) - self.mean
        distance = float(difference @ np.array(self.precision) @ difference)
        return distance <= FARTHEST or (distance <= FARTHEST_WITH_HEAD and hints_at_turned_head(image))

    def pupils(self, image: np.ndarray) -> np.ndarray:
        """Return the usual places of the two pupils, in a picture's pixels."""
        return np.reshape(self.eyes, (2, 2)) * image.shape[::-1] - 0.5


def describe_crops(pictures: Sequence[Any]) -> Crops | None:
    """Describe a training set from a sample of it, or return None unless its pictures are tight crops."""
    order = np.random.default_rng(0).permutation(len(pictures))[:MEASURED].tolist()
    sample = [pictures[row] for row in order]
    if any(map(has_frames, sample)):
        return None
    eyes = _usual_eyes(sample[:SEARCHED])
    if eyes is None:
        return None

    def measure(picture: Any) -> tuple[tuple[int, ...], np.ndarray] | None:
        image = read_if_possible(picture)
        return None if image is None else (image.shape, texture_statistics(image))

    shapes, textures = zip(*filter(None, cores.map_ahead(measure, sample)), strict=True)
    heights, widths = np.transpose(shapes)
    mean, precision = _mean_and_precision(np.array(textures))
    return Crops(
        eyes=tuple(eyes.clip(0, 1).round(3).ravel().tolist()),
        widest=float(widths.max()),
        shapes=(float(min(widths / heights)), float(max(widths / heights))),
        mean=tuple(mean.round(3).tolist()),
        precision=tuple(map(tuple, precision.round(2).tolist())),
    )


def _mean_and_precision(textures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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

    def pupils_and_size(picture: Any) -> tuple[np.ndarray, np.ndarray] | None:
        image = read_if_possible(picture)
        if image is None:
            return None
        face = largest_face(image, quick=True)
        return (face.eyes.pupils, size_of(image)) if face else None

    tight, loose = [], 0
    with closing(cores.map_ahead(pupils_and_size, pictures)) as results:
        for pupils, size in filter(None, results):
            if distance(pupils) >= TIGHT * size.max():
                tight.append((pupils + 0.5) / size)
            else:
                loose += 1
            if loose > MOST_LOOSE * len(pictures):
                return None
    return np.median(tight, axis=0) if len(tight) >= max(FEWEST_FOUND, len(pictures) / 2) else None


def read_if_possible(picture: Any) -> np.ndarray | None:
    """Return a training picture's pixels, or None. Training reports the error when it reads them all."""
    try:
        return read_image(picture)
    except UsageError:
        return None

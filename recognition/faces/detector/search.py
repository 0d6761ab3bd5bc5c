"""One pass of a face cascade over a picture, which gives the places where a face may be."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ...data.queries import Box
from ..geometry import moved
from .cascades import hits
from .eyes import usual_pupils

CROP = 48
"""A picture that its face fills is searched at this size."""
WINDOW = 20
"""The side of the face cascades' own window."""
SMALLER, LARGER = 0.6, 1.6
"""The hits on one face have sides between these multiples of the face's."""


class Search(NamedTuple):
    """The settings of one pass."""

    side: int  # the picture is scaled so that its longer side is at most this
    margin: int  # added all round, because the cascade wants to see forehead and chin
    smallest: int  # the side of the smallest window, in the scaled picture
    fewest_hits: int
    sure_hits: int = 20  # with fewer, a face counts only if both its eyes are seen
    tilt: float = 0
    growth: float = 1.15
    cascade: str = "frontalface_alt"
    coarse: bool = False  # tries a quarter of the positions, and stops early


class Candidate(NamedTuple):
    """A group of hits, with the usual places of its pupils. If `sure`, it needs no eyes to confirm it."""

    box: Box
    pupils: np.ndarray
    sure: bool


class _Group(NamedTuple):
    middle: np.ndarray
    side: float
    hits: int


def candidates(
    image: np.ndarray, size: np.ndarray, search: Search, near: Box | None = None
) -> list[Candidate]:
    """Return the places where a face may be, largest first.

    `image` may be a reduced copy of the picture, whose own `size` the results are measured in. With `near`,
    only a face of about that place and size is sought.
    """
    scaled_size = np.ceil(size * np.clip(size.max(), CROP, search.side) / size.max()).astype(int)
    zoom = scaled_size / size
    smallest, largest = search.smallest, int(scaled_size.max()) + 2 * search.margin
    if near is not None:
        smallest = max(smallest, int(SMALLER * near.side * zoom[0]))
        largest = int(LARGER * near.side * zoom[0])
        if largest < smallest:
            return []

    scaled = np.pad(cv2.resize(image, scaled_size, interpolation=cv2.INTER_AREA), search.margin, "edge")
    tilt = cv2.getRotationMatrix2D((scaled_size / 2 + search.margin).tolist(), search.tilt, 1)
    if search.tilt:
        scaled = cv2.warpAffine(scaled, tilt, scaled.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    if near is not None:
        scaled = _only_around(scaled, moved(near.middle * zoom + search.margin, tilt), near.side * zoom[0])

    if search.coarse:
        groups = _coarse_groups(scaled, search, smallest, largest)
    else:
        groups = _groups(hits(scaled, search.cascade, search.growth, smallest, largest), search)

    def in_picture(points: np.ndarray) -> np.ndarray:
        return (moved(points, cv2.invertAffineTransform(tilt)) - search.margin) * size / scaled_size

    return [
        Candidate(
            Box.around(in_picture(group.middle), group.side / zoom[0], size),
            in_picture(usual_pupils(group.middle, group.side)) - 0.5,
            group.hits >= search.sure_hits,
        )
        for group in groups
    ]


def _coarse_groups(image: np.ndarray, search: Search, smallest: int, largest: int) -> list[_Group]:
    """Search an octave of sizes at a time, from large to small, and stop well below the first sure face.

    OpenCV tries every position for a window that is twice the cascade's own or more, and every other one,
    across and down, for the rest. So each octave is searched in a copy that is shrunk until its windows are
    of the second kind, which takes a quarter of the time and gives a quarter of the hits.
    """
    found, groups = np.empty((0, 3), np.float32), []
    for shrink in 8, 4, 2, 1:
        low, high = max(WINDOW, smallest // shrink), min(2 * WINDOW - 1, largest // shrink)
        if low > high or min(image.shape) < WINDOW * shrink:
            continue
        shrunk = np.asarray(Image.fromarray(image).reduce(shrink))
        found = np.concatenate([found, shrink * hits(shrunk, search.cascade, search.growth, low, high)])
        groups = _groups(found, search)
        if groups and groups[0].hits >= search.sure_hits:
            smallest = max(smallest, int(SMALLER * groups[0].side))
    return [] if groups and _has_larger_rival(image, search, groups[0], largest) else groups


def _has_larger_rival(image: np.ndarray, search: Search, face: _Group, largest: int) -> bool:
    """Say whether the coarse search missed a larger face. Large windows are few, so all are tried."""
    left, top = np.maximum(face.middle - face.side / 3, 0).astype(int)
    right, bottom = (face.middle + face.side / 3).astype(int)
    rest = image.copy()
    rest[top:bottom, left:right] = 0
    return bool(_groups(hits(rest, search.cascade, search.growth, int(face.side), largest), search))


def _only_around(image: np.ndarray, middle: np.ndarray, reach: float) -> np.ndarray:
    """Blank all but a face's surroundings, because a cascade passes over blank windows at once.

    Cutting the surroundings out would shift the windows, and so give other pupils than a whole search.
    """
    left, top = np.maximum(middle - reach, 0).astype(int)
    right, bottom = np.maximum(middle + reach, 0).astype(int)
    blanked = np.zeros_like(image)
    blanked[top:bottom, left:right] = image[top:bottom, left:right]
    return blanked


def _groups(found: np.ndarray, search: Search) -> list[_Group]:
    """Gather the hits that nearly coincide, densest first, and return the groups, largest first."""
    groups = []
    near = abs(found[:, None] - found).max(axis=2) < 0.25 * found[:, 2]
    while len(found):
        members = found[near[near.sum(axis=1).argmax()]]
        if len(members) < search.fewest_hits:
            break
        mean = members.mean(axis=0)
        groups.append(_Group(mean[:2], mean[2], len(members)))
        outside = abs(found[:, :2] - mean[:2]).max(axis=1) > mean[2] / 2
        found, near = found[outside], near[outside][:, outside]
    return sorted(groups, key=lambda group: -group.side)

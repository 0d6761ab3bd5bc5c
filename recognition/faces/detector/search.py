"""One pass of a face cascade over a picture, which gives the places where a face may be."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ...data.queries import Box
from ..geometry import moved
from .cascades import hits
from .eyes import usual_pupils

CROP_SIDE = 48
"""A picture that its face fills is searched at this size."""
WINDOW_SIDE = 20
"""The face cascades were trained on windows of this side."""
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
    """A place where a face may be, with the usual places of its pupils.

    A `sure` one has so many hits that it needs no eyes to confirm it.
    """

    box: Box
    pupils: np.ndarray
    sure: bool


class _Group(NamedTuple):
    """The mean of some hits that nearly coincide, and their number."""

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
    longer_side = np.clip(size.max(), CROP_SIDE, search.side)
    scaled_size = np.ceil(size * longer_side / size.max()).astype(int)
    zoom = scaled_size / size
    smallest, largest = search.smallest, int(scaled_size.max()) + 2 * search.margin
    if near is not None:
        smallest = max(smallest, int(SMALLER * near.side * zoom[0]))
        largest = int(LARGER * near.side * zoom[0])
        if largest < smallest:
            return []

    scaled = cv2.resize(image, scaled_size, interpolation=cv2.INTER_AREA)
    scaled = np.pad(scaled, search.margin, "edge")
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
        low, high = max(WINDOW_SIDE, smallest // shrink), min(2 * WINDOW_SIDE - 1, largest // shrink)
        if low > high or min(image.shape) < WINDOW_SIDE * shrink:
            continue
        shrunk = np.asarray(Image.fromarray(image).reduce(shrink))
        found = np.concatenate([found, shrink * hits(shrunk, search.cascade, search.growth, low, high)])
        groups = _groups(found, search)
        if groups and groups[0].hits >= search.sure_hits:
            smallest = max(smallest, int(SMALLER * groups[0].side))
    if groups and _missed_larger_face(image, search, groups[0], largest):
        return []
    return groups


def _missed_larger_face(image: np.ndarray, search: Search, face: _Group, largest: int) -> bool:
    """Say whether the coarse search missed a larger face. Large windows are few, so all are tried."""
    left, top = np.maximum(face.middle - face.side / 3, 0).astype(int)
    right, bottom = (face.middle + face.side / 3).astype(int)
    height, width = image.shape
    if max(left, top, width - right, height - bottom) < face.side:
        return False  # there is no room for one beside this face's eyes, nose and mouth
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
    sides = found[:, 2]
    coincide = abs(found[:, None] - found).max(axis=2) < 0.25 * sides
    while len(found):
        densest = coincide.sum(axis=1).argmax()
        members = found[coincide[densest]]
        if len(members) < search.fewest_hits:
            break
        mean = members.mean(axis=0)
        group = _Group(middle=mean[:2], side=mean[2], hits=len(members))
        groups.append(group)
        outside = abs(found[:, :2] - group.middle).max(axis=1) > group.side / 2
        found, coincide = found[outside], coincide[outside][:, outside]
    return sorted(groups, key=lambda group: -group.side)

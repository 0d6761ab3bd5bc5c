"""One pass of a face cascade over a picture, which gives the places where a face may be."""

from typing import NamedTuple

import cv2
import numpy as np

from ..data.queries import Box
from .cascades import hits
from .eyes import usual_pupils
from .geometry import moved

CROP = 48
"""A picture that its face fills is searched at this size."""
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
    image: np.ndarray, size: np.ndarray, search: Search, *, stop_early: bool = False, near: Box | None = None
) -> list[Candidate]:
    """Return the places where a face may be, largest first.

    `image` may be a reduced copy of the picture, whose own `size` the results are measured in. With
    `stop_early`, faces much smaller than a sure one are not sought. With `near`, only a face of about that
    place and size is.
    """
    scaled_size = np.ceil(size * np.clip(size.max(), min(CROP, search.side), search.side) / size.max())
    scaled_size = scaled_size.astype(int)
    zoom = scaled_size / size
    if near is not None and LARGER * near.side * zoom[0] < search.smallest:
        return []
    scaled = np.pad(cv2.resize(image, scaled_size, interpolation=cv2.INTER_AREA), search.margin, "edge")
    tilt = cv2.getRotationMatrix2D((scaled_size / 2 + search.margin).tolist(), search.tilt, 1)
    if search.tilt:
        scaled = cv2.warpAffine(scaled, tilt, scaled.shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    if near is not None:
        groups = _groups_near(
            scaled, search, moved(near.middle * zoom + search.margin, tilt), near.side * zoom[0]
        )
    elif stop_early and search.side > CROP:
        groups = _largest_groups(scaled, search)
    else:
        groups = _groups(hits(scaled, search.cascade, search.growth, search.smallest), search)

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


def _largest_groups(image: np.ndarray, search: Search) -> list[_Group]:
    """Go from large windows to small ones, which are far more, and stop below the first sure face."""
    smallest = max(search.smallest, max(image.shape) // 4)
    found = hits(image, search.cascade, search.growth, smallest)
    while True:
        groups = _groups(found, search)
        sure = [group for group in groups if group.hits >= search.sure_hits]
        needed = max(search.smallest, int(SMALLER * sure[0].side) if sure else smallest // 2)
        if needed >= smallest:
            return groups
        more = hits(image, search.cascade, search.growth, needed, smallest - 1)
        # Given a range that holds none of its sizes, OpenCV takes the nearest, whose hits we may have.
        found = np.unique(np.concatenate([found, more]), axis=0)
        smallest = needed


def _groups_near(image: np.ndarray, search: Search, middle: np.ndarray, side: float) -> list[_Group]:
    """Search with all but the face's surroundings blanked, because a cascade skips blank windows at once.

    Cutting the surroundings out would shift the windows, and so give other pupils than a whole search.
    """
    left, top = np.maximum(middle - side, 0).astype(int)
    right, bottom = np.maximum(middle + side, 0).astype(int)
    blanked = np.zeros_like(image)
    blanked[top:bottom, left:right] = image[top:bottom, left:right]
    smallest = max(search.smallest, int(SMALLER * side))
    return _groups(hits(blanked, search.cascade, search.growth, smallest, int(LARGER * side)), search)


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

"""Finding the pupils of a face whose place is roughly known."""

from typing import NamedTuple

import numpy as np

from ..geometry import distance, moved, similarity, warp
from .cascades import hits

FACE_SIDE = 128
"""The eyes are sought in a face box of this side."""
USUAL_EYE = np.array([0.303, 0.395]) * FACE_SIDE
"""The left eye usually lies here in that box."""
CASCADES = {"righteye_2splits": (0.005, 0.037), "eye": (0.013, -0.002)}
"""Each cascade has an offset from the middle of its hits to the pupil. The first also finds closed eyes."""


class Eyes(NamedTuple):
    """A face's two pupils, with the picture's left first.

    `seen` counts those that the cascades found. Any other is put in its usual place.
    """

    pupils: np.ndarray
    seen: int


def usual_pupils(middle: np.ndarray, side: float) -> np.ndarray:
    """Return where the pupils usually are in an upright face box."""
    right, down = (USUAL_EYE / FACE_SIDE - 0.5) * side
    return middle + np.array([[right, down], [-right, down]])


def find_eyes(image: np.ndarray, guess: np.ndarray) -> Eyes:
    """Return the pupils near a guess at them."""
    eyes = _search_once(image, guess, smallest=20, largest=38)
    if eyes.seen == 2 and abs(eyes.pupils - guess).max() > 0.08 * distance(guess):
        # The cascades are surer once the eyes are level.
        return Eyes(_search_once(image, eyes.pupils, smallest=20, largest=38).pupils, 2)
    return eyes


def find_eyes_in_small_crop(image: np.ndarray, guess: np.ndarray) -> Eyes:
    """Return the pupils near a guess from one search of fewer sizes, which suits a small picture."""
    return _search_once(image, guess, smallest=25, largest=32)


def _search_once(image: np.ndarray, guess: np.ndarray, smallest: int, largest: int) -> Eyes:
    """Align the face by the guess, and search for each eye with windows of the given sides."""
    places = np.array([USUAL_EYE, _mirrored(USUAL_EYE)])
    face = warp(image, guess, places, (FACE_SIDE, FACE_SIDE))
    left = _left_eye(face, smallest, largest)
    right = _left_eye(face[:, ::-1], smallest, largest)
    pupils = np.array([USUAL_EYE if left is None else left, _mirrored(USUAL_EYE if right is None else right)])
    seen = [eye for eye in (left, right) if eye is not None]
    return Eyes(moved(pupils, similarity(places, guess)), len(seen))


def _mirrored(point: np.ndarray) -> np.ndarray:
    return np.array([FACE_SIDE - 1 - point[0], point[1]])


def _left_eye(face: np.ndarray, smallest: int, largest: int) -> np.ndarray | None:
    """Return the pupil in the upper left of a face box, or None if no cascade sees one."""
    left, top, right, bottom = 8, 16, 68, 80
    region = np.ascontiguousarray(face[top:bottom, left:right])
    estimates = []
    for cascade, offset in CASCADES.items():
        middles = hits(region, cascade, 1.12, smallest, largest)[:, :2] + (left, top) - 0.5
        estimates.append(middles + np.multiply(offset, FACE_SIDE))
    points = np.concatenate(estimates)
    if not len(points):
        return None
    # Take the densest cluster, favouring the usual place over an eyebrow or the rim of a pair of glasses.
    near = np.linalg.norm(points[:, None] - points, axis=2) < 0.04 * FACE_SIDE
    likelihood = np.exp(-0.5 * np.square((points - USUAL_EYE) / (0.06 * FACE_SIDE)).sum(axis=1))
    centre = np.argmax(near.sum(axis=1) * likelihood)
    cluster = points[near[centre]]
    # The usual place counts as one more hit, which steadies a small cluster.
    return (cluster.sum(axis=0) + USUAL_EYE) / (len(cluster) + 1)

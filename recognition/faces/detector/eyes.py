"""Finding the pupils of a face whose place is roughly known."""

from typing import NamedTuple

import numpy as np

from ..geometry import distance, moved, similarity, warp
from .cascades import hits

FACE = 128
"""The eyes are sought in a face box of this side."""
USUAL_EYE = np.array([0.303, 0.395]) * FACE
"""Where the left eye usually lies in that box."""
CASCADES = {"righteye_2splits": (0.005, 0.037), "eye": (0.013, -0.002)}
"""Each cascade, with the step from the middle of its hits to the pupil. The first knows closed eyes too."""


class Eyes(NamedTuple):
    """Two pupils, the picture's left first, and how many were `seen`. An unseen one is in its usual place."""

    pupils: np.ndarray
    seen: int


def usual_pupils(middle: np.ndarray, side: float) -> np.ndarray:
    """Return where the pupils usually are in an upright face box."""
    return middle + (USUAL_EYE / FACE - 0.5) * side * [[1, 1], [-1, 1]]


def seek_eyes(image: np.ndarray, guess: np.ndarray) -> Eyes:
    """Return the pupils near a guess at them."""
    eyes = _look(image, guess, smallest=20, largest=38)
    if eyes.seen == 2 and abs(eyes.pupils - guess).max() > 0.08 * distance(guess):
        # The cascades are surer once the eyes are level.
        return Eyes(_look(image, eyes.pupils, smallest=20, largest=38).pupils, 2)
    return eyes


def glance_at_eyes(image: np.ndarray, guess: np.ndarray) -> Eyes:
    """Return the pupils near a guess from one look at fewer sizes, which is enough for a small picture."""
    return _look(image, guess, smallest=25, largest=32)


def _look(image: np.ndarray, guess: np.ndarray, smallest: int, largest: int) -> Eyes:
    places = np.array([USUAL_EYE, _mirrored(USUAL_EYE)])
    face = warp(image, guess, places, (FACE, FACE))
    left = _left_eye(face, smallest, largest)
    right = _left_eye(face[:, ::-1], smallest, largest)
    pupils = np.array([USUAL_EYE if left is None else left, _mirrored(USUAL_EYE if right is None else right)])
    seen = [eye for eye in (left, right) if eye is not None]
    return Eyes(moved(pupils, similarity(places, guess)), len(seen))


def _mirrored(point: np.ndarray) -> np.ndarray:
    return np.array([FACE - 1 - point[0], point[1]])


def _left_eye(face: np.ndarray, smallest: int, largest: int) -> np.ndarray | None:
    left, top, right, bottom = 8, 16, 68, 80
    region = np.ascontiguousarray(face[top:bottom, left:right])
    points = np.concatenate(
        [
            hits(region, name, 1.12, smallest, largest)[:, :2] + (left, top) - 0.5 + np.multiply(step, FACE)
            for name, step in CASCADES.items()
        ]
    )
    if not len(points):
        return None
    # Take the densest cluster, favouring the usual place over an eyebrow or the rim of a pair of glasses.
    near = np.linalg.norm(points[:, None] - points, axis=2) < 0.04 * FACE
    likelihood = np.exp(-0.5 * np.square((points - USUAL_EYE) / (0.06 * FACE)).sum(axis=1))
    cluster = points[near[(near.sum(axis=1) * likelihood).argmax()]]
    # The usual place counts as one more hit, which steadies a small cluster.
    return (cluster.sum(axis=0) + USUAL_EYE) / (len(cluster) + 1)

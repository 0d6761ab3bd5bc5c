"""From a picture to a face of the model's size, with the eyes in fixed places."""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ...errors import NoFaceError, UsageError

EYES = np.array([[0.25, 0.27], [0.75, 0.27]])
"""Where the pupils go, as fractions of the width and height."""
TOLERANCE = 0.08
"""A picture whose eyes are this near their places, in widths, was aligned before and is left as it is."""
UNSEEN_EYES = (
    "no eye was seen, so their places are guessed",
    "one eye was not seen, so its place is guessed",
)


def align(image: np.ndarray, size: tuple[int, int], eyes: ArrayLike | None = None) -> tuple[np.ndarray, str]:
    """Return the face, and a note on any doubt about it. Given `eyes` override the detector."""
    from .detector import find_eyes, warp

    shape = np.array(image.shape[::-1])
    if eyes is not None:
        return warp(image, _checked(eyes, shape), EYES * size - 0.5, size), ""
    found = find_eyes(image)
    if found is None:
        raise NoFaceError("no face found")
    pupils = found.pupils
    in_place = np.linalg.norm(pupils + 0.5 - EYES * shape, axis=1).max() < TOLERANCE * shape[0]
    same_shape = abs(np.log(shape[0] * size[1] / (shape[1] * size[0]))) < TOLERANCE
    face = resize(image, size) if in_place and same_shape else warp(image, pupils, EYES * size - 0.5, size)
    notes = [f"{found.faces} faces; took the largest"] if found.faces > 1 else []
    if found.eyes_seen < 2:
        notes.append(UNSEEN_EYES[found.eyes_seen])
    return face, "; ".join(notes)


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the whole picture at another size."""
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))


def _checked(eyes: ArrayLike, shape: np.ndarray) -> np.ndarray:
    if np.size(eyes) != 4:
        raise UsageError("eyes are four numbers: left x, left y, right x, right y")
    pupils = np.reshape(eyes, (2, 2)).astype(float)
    if not ((pupils >= 0) & (pupils < shape)).all() or np.linalg.norm(pupils[1] - pupils[0]) < 2:
        raise UsageError("the eye positions must be pixels inside the picture, and apart")
    # Some lists mean the subject's left and some the picture's; no one means a face upside down.
    return pupils[np.argsort(pupils[:, 0])]

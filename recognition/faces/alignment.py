"""From a picture to a face of the model's size, with the eyes in fixed places."""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ...errors import UsageError

EYES = np.array([[0.25, 0.27], [0.75, 0.27]])
"""The pupils go to these places, which are fractions of the width and height."""
TOLERANCE = 0.08
"""A picture whose eyes are this near their places, in widths, was aligned before and is left as it is."""


def eye_places(size: tuple[int, int]) -> np.ndarray:
    """Return the pixels at which an aligned face of this size has its two pupils."""
    return EYES * size - 0.5


def align_pupils(image: np.ndarray, size: tuple[int, int], pupils: np.ndarray) -> np.ndarray:
    """Return the picture turned, scaled and cut so that these pupils are in their places."""
    from .geometry import warp

    return warp(image, pupils, eye_places(size), size)


def align(image: np.ndarray, size: tuple[int, int], eyes: ArrayLike) -> np.ndarray:
    """Return the face whose `eyes` a user gave, as (left x, left y, right x, right y)."""
    return align_pupils(image, size, _checked_pupils(eyes, image))


def align_found(image: np.ndarray, size: tuple[int, int], pupils: np.ndarray) -> np.ndarray:
    """Return the face whose pupils the detector found. A picture that was aligned before is only resized."""
    height, width = image.shape
    offsets = pupils + 0.5 - EYES * (width, height)
    in_place = np.linalg.norm(offsets, axis=1).max() < TOLERANCE * width
    same_shape = abs(np.log(width * size[1] / (height * size[0]))) < TOLERANCE
    return resize(image, size) if in_place and same_shape else align_pupils(image, size, pupils)


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the whole picture at another size."""
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))


def _checked_pupils(eyes: ArrayLike, image: np.ndarray) -> np.ndarray:
    if np.size(eyes) != 4:
        raise UsageError("eyes are four numbers: left x, left y, right x, right y")
    pupils = np.reshape(eyes, (2, 2)).astype(float)
    height, width = image.shape
    are_inside = (pupils >= 0).all() and (pupils < (width, height)).all()
    if not are_inside or np.linalg.norm(pupils[1] - pupils[0]) < 2:
        raise UsageError("the eye positions must be pixels inside the picture, and apart")
    # Some lists mean the subject's left and some the picture's; no one means a face upside down.
    return pupils[np.argsort(pupils[:, 0])]

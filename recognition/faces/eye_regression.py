"""Placing the eyes in small crops by cascaded regression (Xiong and De la Torre, CVPR 2013).

In a crop of 48 pixels the detector misses many faces and misplaces many eyes. But its errors vary from
picture to picture, so a regression fitted to its finds on a large training set is steadier than it is. Each
stage looks at the face as the current guess would align it, and predicts how far the guess is off.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta

from ... import cores
from ...protocol.plan.node import Public
from .crops import Crops, read_if_possible
from .pooling import gaussian_windows

SIDE, GRID, BINS = 32, 8, 8
"""A stage sees a square of SIDE pixels, as GRID by GRID histograms of gradients in BINS directions."""
PLACES = np.array([[0.31, 0.39], [0.69, 0.39]]) * SIDE - 0.5
"""The guessed pupils go here in that square, so that it shows the outline of the head."""
TERMS = GRID * GRID * BINS + 1
STAGES = 4
MOST_SEARCHED, FEWEST_FOUND = 3000, 750
RIDGE = 5e-5
EYE_JITTER, FACE_JITTER = 0.08, 0.11
"""Training moves each eye, and then both, by about these shares of the distance between them."""
LONGEST_STEP = 0.33
"""A stage moves an eye at most this share of that distance along each axis, so the two never meet."""

_ANGLES = np.arange(BINS) * 2 * np.pi / BINS
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), np.full(BINS, -0.7)]).astype(np.float32)
"""Times a gradient and its length, a row is positive only within about 45° of its own direction."""
_WINDOWS = gaussian_windows(SIDE, GRID, reach=4.45)

Weights = Annotated[
    tuple[Annotated[float, Meta(ge=-1000, le=1000)], ...], Meta(min_length=4 * TERMS, max_length=4 * TERMS)
]


class EyeRegressor(Public, frozen=True, dict=True):
    """A regressor that corrects a guess at the pupils.

    Each stage is a matrix, stored row by row, from a face's histograms to the steps of its two eyes.
    """

    stages: Annotated[tuple[Weights, ...], Meta(min_length=1, max_length=8)]

    def pupils(self, image: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """Return the two pupils, starting from a guess at them."""
        for weights in self._matrices:
            guess = _apply_steps(guess, _histograms(image, guess) @ weights)
        return guess

    @cached_property
    def _matrices(self) -> np.ndarray:
        return np.reshape(self.stages, (-1, TERMS, 4))


def fit_eye_regressor(pictures: Sequence[Any], crops: Crops) -> EyeRegressor | None:
    """Fit to the detector's finds in a sample of small crops. Return None if it finds too few."""
    random = np.random.default_rng(0)
    sample = [pictures[row] for row in random.permutation(len(pictures))[:MOST_SEARCHED].tolist()]
    faces = [face for face in cores.map_ahead(_detect, sample) if face is not None]
    if len(faces) < FEWEST_FOUND:
        return None
    faces += [face.mirrored() for face in faces]

    # Each face is met twice: from the usual places, as in a query, and from somewhere near them.
    usual = np.array([crops.pupils(face.image) for face in faces])
    jitter = random.normal(0, EYE_JITTER, usual.shape) + random.normal(0, FACE_JITTER, (len(usual), 1, 2))
    guesses = np.concatenate([usual, _apply_steps(usual, jitter.reshape(-1, 4))])
    with cores.one_blas_thread:
        return _fit_stages(faces + faces, guesses)


class _Face(NamedTuple):
    image: np.ndarray
    pupils: np.ndarray

    def mirrored(self) -> "_Face":
        last_column = self.image.shape[1] - 1
        pupils = [(last_column - x, y) for x, y in reversed(self.pupils)]
        return _Face(self.image[:, ::-1], np.array(pupils))


def _fit_stages(faces: list[_Face], guesses: np.ndarray) -> EyeRegressor:
    """Fit each stage by ridge regression to the errors that the stages before it leave."""
    images, truth = [face.image for face in faces], np.array([face.pupils for face in faces])
    penalty = RIDGE * len(faces) * np.eye(TERMS)
    penalty[-1, -1] = 0  # the intercept is free
    stages = []
    for _ in range(STAGES):
        histograms = np.array(list(map(_histograms, images, guesses)), float)
        steps = _steps_between(guesses, truth)
        weights = np.linalg.solve(histograms.T @ histograms + penalty, histograms.T @ steps).round(4)
        guesses = _apply_steps(guesses, histograms @ weights)
        stages.append(tuple(weights.ravel().tolist()))
    return EyeRegressor(tuple(stages))


def _detect(picture: Any) -> _Face | None:
    """Return a picture with its pupils, if the detector sees both."""
    from .detector import face_in_small_crop

    image = read_if_possible(picture)
    if image is None:
        return None
    face = face_in_small_crop(image)
    return _Face(image, face.eyes.pupils) if face and face.eyes.seen == 2 else None


def _histograms(image: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Describe the face as a guess would align it. The last term is a constant, for the intercept."""
    import cv2

    from .geometry import warp

    face = warp(image, guess, PLACES, (SIDE, SIDE))
    across, down = cv2.Sobel(face, cv2.CV_32F, 1, 0), cv2.Sobel(face, cv2.CV_32F, 0, 1)
    # Each pixel votes for the directions near its gradient's, and each cell sums the votes near it.
    gradients = np.array([across, down, np.hypot(across, down)]).reshape(3, -1)
    votes = np.maximum(_DIRECTIONS @ gradients, 0)
    cells = np.cbrt(_WINDOWS @ votes.reshape(BINS, SIDE, SIDE) @ _WINDOWS.T).ravel()
    return np.append(cells / (np.linalg.norm(cells) + 1e-9), 1)


# A step is measured in the face's own frame. With points as complex numbers, that is a division by the
# line from one eye to the other.
def _steps_between(guesses: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the four numbers that take each guess to the truth."""
    eyes = guesses @ [1, 1j]
    return ((truth @ [1, 1j] - eyes) / np.diff(eyes)).view(float)


def _apply_steps(guesses: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return each guess after its step."""
    eyes = guesses @ [1, 1j]
    eyes += steps.clip(-LONGEST_STEP, LONGEST_STEP).view(complex) * np.diff(eyes)
    return eyes.view(float).reshape(guesses.shape)

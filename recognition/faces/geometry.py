"""Turning, scaling and moving pictures and points.

A point is (x, y), with a pixel's centre at whole numbers. A size is (width, height).
"""

import cv2
import numpy as np


def size_of(image: np.ndarray) -> np.ndarray:
    """Return a picture's width and height."""
    return np.array(image.shape[::-1])


def distance(pair: np.ndarray) -> float:
    """Return the distance between two points."""
    return np.linalg.norm(pair[1] - pair[0]).item()


def warp(image: np.ndarray, pair: np.ndarray, places: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the picture turned, scaled and moved so that a pair of its points lands on two places."""
    zoom = distance(places) / distance(pair)
    if zoom < 0.9:
        # Interpolation alone would skip pixels, so the part that will show is first shrunk by averaging.
        reach, limit = np.hypot(*size) / zoom, size_of(image)
        low = np.clip(pair.mean(axis=0) - reach, 0, limit - 1).astype(int)
        high = np.clip(pair.mean(axis=0) + reach, low + 1, limit).astype(int)
        shrunk = np.ceil((high - low) * zoom).astype(int)
        (left, top), (right, bottom) = low, high
        image = cv2.resize(image[top:bottom, left:right], shrunk, interpolation=cv2.INTER_AREA)
        pair = (pair - low + 0.5) * shrunk / (high - low) - 0.5
    matrix = similarity(pair, places)
    return cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def similarity(pair: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the 2×3 matrix that turns, scales and moves a pair of points onto two places."""
    # With points as complex numbers, the map is z ↦ turn·z + shift.
    first, second = pair @ [1, 1j]
    first_place, second_place = places @ [1, 1j]
    turn = (second_place - first_place) / (second - first)
    shift = first_place - turn * first
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the points after the map of a 2×3 matrix."""
    return points @ matrix[:, :2].T + matrix[:, 2]

"""Finds faces and eyes with the Viola–Jones cascades that OpenCV ships.

One hit of a cascade is coarse, but the mean of the dozens that surround a true face or eye is not.
Points are (x, y), with a pixel's centre at whole numbers.
"""

import threading
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from ...errors import DeadpanError


class Found(NamedTuple):
    """The pupils of the largest face, the picture's left first, and how many faces there are.

    An eye that was not seen is put in its usual place, and `eyes_seen` counts the others.
    """

    pupils: np.ndarray
    faces: int
    eyes_seen: int


class Search(NamedTuple):
    """The settings of one pass of a cascade over a picture."""

    side: int  # the picture is scaled so that its longer side is at most this
    margin: int  # added all round, because the cascade wants to see forehead and chin
    smallest: int
    hits: int
    sure_hits: int = 20  # with fewer, a face counts only if both its eyes are seen
    tilt: float = 0
    cascade: str = "frontalface_alt"


CROP = 48
# Tried in order until one finds a face: a crop that the face fills, a photograph, one with a tilted
# head, one with a distant face, and last a crop again, where few windows mean few false hits.
SEARCHES = (
    Search(CROP, 20, 44, 8, 8),
    Search(320, 24, 24, 4),
    Search(240, 24, 24, 6, tilt=30),
    Search(240, 24, 24, 6, tilt=-30),
    Search(1024, 0, 20, 6),
    Search(CROP, 20, 32, 1, 2),
    Search(CROP, 20, 32, 1, 3, cascade="frontalface_alt2"),
)
RELIT_SEARCHES = SEARCHES[:5]  # stretched noise would pass the last two
FEWEST_TONES, MOST_DIM_TONES = 6, 110
FACE = 128
"""Eyes are sought in a face box of this side, and USUAL_EYE is where the left one lies in it."""
USUAL_EYE = np.array([0.303, 0.395]) * FACE
# Each cascade, with the step from the middle of its hits to the pupil. The first knows closed eyes too.
EYE_CASCADES = {"righteye_2splits": (0.005, 0.037), "eye": (0.013, -0.002)}
MOST_REMEMBERED = 4096
_remembered: dict[bytes, Found | None] = {}
_remembering = threading.Lock()


def find_eyes(image: np.ndarray) -> Found | None:
    """Find the largest face, or return None."""
    if _remembered and (digest := _digest(image)) in _remembered:
        return _remembered[digest]
    if found := _search(image, SEARCHES):
        return found
    for brighter in _relit(image):
        if found := _search(brighter, RELIT_SEARCHES):
            return found
    return None


def remember_eyes(image: np.ndarray) -> None:
    """Search a picture now, so that `find_eyes` answers at once for the same pixels later."""
    found = find_eyes(image)
    with _remembering:
        _remembered[_digest(image)] = found
        if len(_remembered) > MOST_REMEMBERED:
            del _remembered[next(iter(_remembered))]


def _digest(image: np.ndarray) -> bytes:
    return sha256(np.ascontiguousarray(image).data).digest() + repr(image.shape).encode()


def _search(image: np.ndarray, searches: tuple[Search, ...]) -> Found | None:
    # Averaging whole blocks of pixels is quick, and leaves every search as much as it uses.
    reduced = np.asarray(Image.fromarray(image).reduce(max(max(image.shape) // 1000, 1)))
    for search in searches:
        faces = []
        for box, hits in _faces(reduced, np.array(image.shape[::-1]), search):
            eyes, seen = _eyes(image, box)
            if seen == 2 and abs(eyes - box).max() > 0.08 * np.linalg.norm(box[1] - box[0]):
                eyes, _ = _eyes(image, eyes)  # the cascades are surer once the eyes are level
            if seen == 2 or hits >= search.sure_hits:
                faces.append((eyes, seen))
        if faces:
            return Found(faces[0][0], len(faces), faces[0][1])
    return None


def _relit(image: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the picture with more contrast, because the cascades pass over any window that has little.

    All its tones are stretched for a dim or washed-out picture, and then its shadows alone for a backlit one.
    """
    sample = np.ascontiguousarray(image[:: max(len(image) // 200, 1), :: max(image.shape[1] // 200, 1)])
    threshold, _ = cv2.threshold(sample, 0, 255, cv2.THRESH_OTSU)
    for tones in sample, sample[sample <= threshold]:
        low, high = np.percentile(tones, [1, 97]) if tones.size else (0, 0)
        if FEWEST_TONES <= high - low <= MOST_DIM_TONES:
            curve = np.interp(np.arange(256), [low, high], [0, 255])
            yield cv2.LUT(np.ascontiguousarray(image), curve.astype(np.uint8))


def warp(image: np.ndarray, pair: np.ndarray, places: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The picture turned, scaled and moved so that a pair of its points lands on two places."""
    zoom = np.linalg.norm(places[1] - places[0]) / np.linalg.norm(pair[1] - pair[0])
    if zoom < 0.9:
        # Shrink by averaging first, and only the part that will show.
        reach, limit = np.hypot(*size) / zoom, np.array(image.shape[::-1])
        low = np.clip(pair.mean(axis=0) - reach, 0, limit - 1).astype(int)
        high = np.clip(pair.mean(axis=0) + reach, low + 1, limit).astype(int)
        shrunk = np.ceil((high - low) * zoom).astype(int)
        image = cv2.resize(image[low[1] : high[1], low[0] : high[0]], shrunk, interpolation=cv2.INTER_AREA)
        pair = (pair - low + 0.5) * shrunk / (high - low) - 0.5
    matrix = _similarity(pair, places)
    return cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _similarity(pair: np.ndarray, places: np.ndarray) -> np.ndarray:
    (a, b), (c, d) = pair @ [1, 1j], places @ [1, 1j]
    turn = (d - c) / (b - a)
    shift = c - turn * a
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def _moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return points @ matrix[:, :2].T + matrix[:, 2]


def _faces(image: np.ndarray, full: np.ndarray, search: Search) -> list[tuple[np.ndarray, int]]:
    """For each face, largest first: its eyes' usual places in a picture of the `full` size, and its hits."""
    size = np.ceil(full * np.clip(full.max(), CROP, search.side) / full.max()).astype(int)
    small = np.pad(cv2.resize(image, size, interpolation=cv2.INTER_AREA), search.margin, "edge")
    tilt = cv2.getRotationMatrix2D((size / 2 + search.margin).tolist(), search.tilt, 1)
    if search.tilt:
        small = cv2.warpAffine(small, tilt, small.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    boxes, faces = _hits(small, search.cascade, 1.08 if search.side == CROP else 1.15, search.smallest), []
    while len(boxes):
        near = abs(boxes[:, None] - boxes).max(axis=2) < 0.25 * boxes[:, 2]
        group = near[near.sum(axis=1).argmax()]
        if group.sum() < search.hits:
            break
        *middle, side = boxes[group].mean(axis=0)
        eyes = middle + (USUAL_EYE / FACE - 0.5) * side * [[1, 1], [-1, 1]]
        eyes = (_moved(eyes, cv2.invertAffineTransform(tilt)) - search.margin) * full / size - 0.5
        faces.append((eyes, int(group.sum())))
        boxes = boxes[abs(boxes[:, :2] - middle).max(axis=1) > side / 2]
    return sorted(faces, key=lambda face: -np.linalg.norm(face[0][1] - face[0][0]))


def _eyes(image: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the pupils near a guess, and how many were seen. The right one is sought in a mirror."""
    places = np.array([USUAL_EYE, [FACE - 1 - USUAL_EYE[0], USUAL_EYE[1]]])
    face = warp(image, guess, places, (FACE, FACE))
    (left, left_hits), (right, right_hits) = _left_eye(face), _left_eye(face[:, ::-1])
    found = np.array([left, [FACE - 1 - right[0], right[1]]])
    return _moved(found, _similarity(places, guess)), sum(hits > 0 for hits in (left_hits, right_hits))


def _left_eye(face: np.ndarray) -> tuple[np.ndarray, int]:
    corner = np.array([8, 16])
    region = np.ascontiguousarray(face[corner[1] : 80, corner[0] : 68])
    points = np.concatenate(
        [
            _hits(region, name, 1.12, 20, 38)[:, :2] + corner - 0.5 + np.multiply(step, FACE)
            for name, step in EYE_CASCADES.items()
        ]
    )
    if not len(points):
        return USUAL_EYE, 0
    # The densest cluster, favouring the usual place over an eyebrow or the rim of a pair of glasses.
    near = np.linalg.norm(points[:, None] - points, axis=2) < 0.04 * FACE
    likely = np.exp(-0.5 * np.square((points - USUAL_EYE) / (0.06 * FACE)).sum(axis=1))
    cluster = points[near[(near.sum(axis=1) * likely).argmax()]]
    return (cluster.sum(axis=0) + USUAL_EYE) / (len(cluster) + 1), len(cluster)


def _hits(image: np.ndarray, name: str, growth: float, smallest: int, largest: int = 0) -> np.ndarray:
    """Each window that a cascade accepts, as (middle x, middle y, side), in a fixed order."""
    cascade = _cascade(name, threading.get_ident())
    found = cascade.detectMultiScale(image, growth, 0, minSize=(smallest,) * 2, maxSize=(largest,) * 2)
    boxes = np.array(sorted(map(tuple, found)), np.float32).reshape(-1, 4)
    return np.column_stack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2]])


@cache
def _cascade(name: str, thread: int) -> Any:
    """One for each thread, because a cascade keeps the picture that it is searching."""
    path = Path(cv2.__file__).with_name("data") / f"haarcascade_{name}.xml"
    if not path.exists() or not hasattr(cv2, "CascadeClassifier"):
        raise DeadpanError(
            "another OpenCV has replaced the one with the face detector; "
            "run `pip install --force-reinstall --no-deps opencv-contrib-python-headless`"
        )
    return cv2.CascadeClassifier(str(path))  # pyright: ignore[reportAttributeAccessIssue]

"""Finding the faces in a picture, by a series of searches from the likeliest to the least likely."""

import threading
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ...data.queries import Box
from ..geometry import size_of
from .eyes import Eyes, find_eyes, find_eyes_in_small_crop
from .search import CROP_SIDE, Candidate, Search, candidates

# These look for a crop that its face fills, and for a photograph's upright, tilted and distant faces.
FILLED = Search(CROP_SIDE, margin=20, smallest=44, fewest_hits=8, sure_hits=8, growth=1.08)
UPRIGHT = Search(320, margin=24, smallest=24, fewest_hits=4)
COARSE = Search(320, margin=24, smallest=24, fewest_hits=4, sure_hits=6, coarse=True)
TILTED = [Search(240, margin=24, smallest=24, fewest_hits=6, tilt=tilt) for tilt in (30, -30)]
DISTANT = Search(1024, margin=0, smallest=20, fewest_hits=6)
PHOTOGRAPH_SEARCHES = (UPRIGHT, *TILTED, DISTANT)
LENIENT_SEARCHES = (
    Search(CROP_SIDE, margin=20, smallest=32, fewest_hits=1, sure_hits=2, growth=1.08),
    Search(
        CROP_SIDE, margin=20, smallest=32, fewest_hits=1, sure_hits=3, growth=1.08, cascade="frontalface_alt2"
    ),
)
"""These take few hits for a face, which is safe only because a crop has few windows."""
SMALL_CROP = Search(CROP_SIDE, margin=10, smallest=38, fewest_hits=1, growth=1.1, cascade="frontalface_alt2")
TURNED = [
    Search(CROP_SIDE, margin=12, smallest=32, fewest_hits=1, growth=1.1, cascade=cascade, tilt=tilt)
    for cascade, tilt in [
        ("profileface", 0),
        ("frontalface_alt2", 25),
        ("profileface", 20),
        ("profileface", -20),
    ]
]
FEWEST_TONES, MOST_DIM_TONES = 6, 110
"""A range of grey levels between these is stretched. A narrower one is blank, and a wider one is well lit."""
MOST_CACHED = 4096

_cache: "dict[tuple[bytes, bool, bool], list[Detection]]" = {}
_cache_lock = threading.Lock()


class Detection(NamedTuple):
    """A face's box and eyes. If it was taken as the largest of several, `face_count` is their number."""

    box: Box
    eyes: Eyes
    face_count: int = 1


class Attempt(NamedTuple):
    """One search of a picture, or of a brightened copy. `reduced` is that picture with fewer pixels."""

    image: np.ndarray
    reduced: np.ndarray
    search: Search

    def largest_face(self, near: Box | None = None) -> Detection | None:
        """Return the largest face that this search finds, if any."""
        places = candidates(self.reduced, size_of(self.image), self.search, near)
        for rank, place in enumerate(places):
            if face := self.confirmed(place):
                others = [other for other in places[rank + 1 :] if other.sure or self.confirmed(other)]
                return face._replace(face_count=1 + len(others))
            if self.search.coarse:
                break  # the finer search must judge this place before a smaller face is taken
        return None

    def confirmed(self, place: Candidate) -> Detection | None:
        """Return the face at a place, unless it lacks an eye and has few hits or only coarse ones."""
        eyes = find_eyes(self.image, place.pupils)
        is_face = eyes.seen == 2 or (place.sure and not self.search.coarse)
        return Detection(place.box, eyes) if is_face else None


def largest_face(image: np.ndarray, *, quick: bool = False, near: Box | None = None) -> Detection | None:
    """Return the largest face from the first search that finds one, or None.

    A `quick` search begins with a coarse one, which does not count faces much smaller than the largest.
    With `near`, only a face of about that place and size is sought.
    """
    faces = _search(image, quick, near) if near else _cached_search(image, quick, all_faces=False)
    return faces[0] if faces else None


def every_face(image: np.ndarray, *, quick: bool = False) -> list[Detection]:
    """Return all the faces in a picture, largest first."""
    return _cached_search(image, quick, all_faces=True)


def search_and_cache(image: np.ndarray, *, all_faces: bool) -> None:
    """Search a picture now, as any model might, so that the same search later takes no time."""
    for quick in False, True:
        faces = _cached_search(image, quick, all_faces)
        with _cache_lock:
            _cache[_digest(image), quick, all_faces] = faces
            if len(_cache) > MOST_CACHED:
                oldest = next(iter(_cache))
                del _cache[oldest]


def face_in_small_crop(image: np.ndarray) -> Detection | None:
    """Return the face in a small picture that is known to look like a tight crop, from one brief search."""
    places = candidates(image, size_of(image), SMALL_CROP)
    if not places:
        return None
    return Detection(places[0].box, find_eyes_in_small_crop(image, places[0].pupils))


def hints_at_turned_head(image: np.ndarray) -> bool:
    """Say whether a crop or its mirror image has a single hit for a profile or a tilted face."""
    views = image, np.ascontiguousarray(image[:, ::-1])
    return any(candidates(view, size_of(view), search) for search in TURNED for view in views)


def attempts(image: np.ndarray, *, quick: bool) -> Iterator[Attempt]:
    """Yield the searches of a picture in the order in which to try them."""
    reduced = _reduced(image)
    yield Attempt(image, reduced, FILLED)
    if quick and max(image.shape) > UPRIGHT.side:
        yield Attempt(image, reduced, COARSE)
    for search in *PHOTOGRAPH_SEARCHES, *LENIENT_SEARCHES:
        yield Attempt(image, reduced, search)
    for brighter in _brightened(image):
        reduced = _reduced(brighter)
        for search in FILLED, *PHOTOGRAPH_SEARCHES:  # stretched noise would pass the lenient ones
            yield Attempt(brighter, reduced, search)


def _cached_search(image: np.ndarray, quick: bool, all_faces: bool) -> list[Detection]:
    """Return what `search_and_cache` found in the same pixels, or else search them."""
    faces = _cache.get((_digest(image), quick, all_faces)) if _cache else None
    if faces is not None:
        return faces
    return _search_all(image, quick) if all_faces else _search(image, quick, None)


def _search(image: np.ndarray, quick: bool, near: Box | None) -> list[Detection]:
    """Return the largest face from the first search that finds one, in a list that is otherwise empty."""
    for attempt in attempts(image, quick=quick):
        if face := attempt.largest_face(near):
            return [face]
    return []


def _search_all(image: np.ndarray, quick: bool) -> list[Detection]:
    """Return every face that any search finds, largest first."""
    faces: list[Detection] = []
    for attempt in attempts(image, quick=quick):
        if faces and attempt.search in LENIENT_SEARCHES:
            continue  # they could take a whole group for one face
        for place in candidates(attempt.reduced, size_of(image), attempt.search):
            is_new = not any(place.box.overlaps(face.box) for face in faces)
            if is_new and (face := attempt.confirmed(place)):
                faces.append(face)
    return sorted(faces, key=lambda face: -face.box.side)


def _digest(image: np.ndarray) -> bytes:
    return sha256(np.ascontiguousarray(image).data).digest() + repr(image.shape).encode()


def _reduced(image: np.ndarray) -> np.ndarray:
    """Shrink a large picture by averaging whole blocks of pixels, to no less than any search uses."""
    block = max(image.shape) // 1000
    return np.asarray(Image.fromarray(image).reduce(block)) if block > 1 else image


def _brightened(image: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the picture with more contrast, because the cascades pass over any window that has little.

    All its tones are stretched for a dim or washed-out picture, and then its shadows alone for a backlit one.
    """
    across, down = np.maximum(size_of(image) // 200, 1)
    sample = np.ascontiguousarray(image[::down, ::across])
    threshold, _ = cv2.threshold(sample, 0, 255, cv2.THRESH_OTSU)
    shadows = sample[sample <= threshold]
    for tones in sample, shadows:
        low, high = np.percentile(tones, [1, 97]) if tones.size else (0, 0)
        if FEWEST_TONES <= high - low <= MOST_DIM_TONES:
            curve = np.interp(np.arange(256), [low, high], [0, 255])
            yield cv2.LUT(np.ascontiguousarray(image), curve.astype(np.uint8))

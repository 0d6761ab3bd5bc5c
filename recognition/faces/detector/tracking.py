"""Following one face from frame to frame, for much less than a whole search of each."""

from itertools import islice

import numpy as np

from .finding import UPRIGHT, Found, attempts, largest_face

REFRESH = 25
"""The whole frame is searched at least this often, in case a larger face has come into view."""
SLOW_SEARCH_EVERY = 4
"""While no face is in view, one frame in this many is also searched for a tilted, distant or dim one."""


class Tracker:
    """Finds the largest face in each frame of one video, in order."""

    def __init__(self, *, quick: bool) -> None:
        self._quick = quick
        self._last: Found | None = None
        self._followed = 0  # frames since the last whole search
        self._empty = 0  # frames in a row that had no face

    def find(self, image: np.ndarray) -> Found | None:
        """Return the face in the next frame, or None."""
        face = self._follow(image)
        if face is None:
            self._followed = 0
            is_small = max(image.shape) <= UPRIGHT.side
            face = (
                self._watch(image) if self._empty and not is_small else largest_face(image, quick=self._quick)
            )
        self._last = face
        self._empty = 0 if face else self._empty + 1
        return face

    def _follow(self, image: np.ndarray) -> Found | None:
        """Look for the face where it was in the frame before."""
        if self._last is None or self._followed == REFRESH:
            return None
        self._followed += 1
        face = largest_face(image, quick=self._quick, near=self._last.box)
        return face._replace(among=self._last.among) if face else None

    def _watch(self, image: np.ndarray) -> Found | None:
        """While no one is in view, look for an upright face, and now and then try a slower search."""
        searches = attempts(image, quick=False)
        chosen = list(islice(searches, 2))  # for a crop, and for an upright face
        turn, wait = divmod(self._empty, SLOW_SEARCH_EVERY)
        if wait == 0:
            slower = list(searches)
            chosen.append(slower[turn % len(slower)])
        for attempt in chosen:
            if face := attempt.largest_face():
                return face
        return None

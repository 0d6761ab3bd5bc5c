"""Following one face from frame to frame, for much less than a whole search of each."""

import numpy as np

from .detector import UPRIGHT, Found, attempts, largest_face

REFRESH = 25
"""The whole frame is searched at least this often, in case a larger face has come into view."""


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
        """While no one is in view, try the usual searches on every frame, and the rarer ones in turn."""
        every = list(attempts(image, quick=self._quick))
        upright = [attempt.search for attempt in every].index(UPRIGHT)
        usual, rare = every[: upright + 1], every[upright + 1 :]
        for attempt in *usual, rare[self._empty % len(rare)]:
            if face := attempt.largest_face():
                return face
        return None

"""Following one face from frame to frame, for much less than a whole search of each."""

from itertools import islice

import numpy as np

from .finding import UPRIGHT, Detection, attempts, largest_face

WHOLE_SEARCH_EVERY = 25
"""The whole frame is searched at least this often, in case a larger face has come into view."""
SLOW_SEARCH_EVERY = 4
"""While no face is in view, one frame in this many is also searched for a tilted, distant or dim one."""


class Tracker:
    """A tracker finds the largest face in each frame of one video, in order."""

    def __init__(self, *, quick: bool) -> None:
        self._quick = quick
        self._last: Detection | None = None
        self._frames_followed = 0  # since the last whole search
        self._empty_frames = 0  # in a row

    def find(self, image: np.ndarray) -> Detection | None:
        """Return the face in the next frame, or None."""
        face = self._follow(image)
        if face is None:
            self._frames_followed = 0
            is_small = max(image.shape) <= UPRIGHT.side
            if self._empty_frames and not is_small:
                face = self._search_empty_scene(image)
            else:
                face = largest_face(image, quick=self._quick)
        self._last = face
        self._empty_frames = 0 if face else self._empty_frames + 1
        return face

    def _follow(self, image: np.ndarray) -> Detection | None:
        """Look for the face where it was in the frame before."""
        if self._last is None or self._frames_followed == WHOLE_SEARCH_EVERY:
            return None
        self._frames_followed += 1
        face = largest_face(image, quick=self._quick, near=self._last.box)
        return face._replace(face_count=self._last.face_count) if face else None

    def _search_empty_scene(self, image: np.ndarray) -> Detection | None:
        """While no one is in view, look for an upright face, and now and then try a slower search."""
        searches = attempts(image, quick=False)
        chosen = list(islice(searches, 2))  # for a crop, and for an upright face
        turn, wait = divmod(self._empty_frames, SLOW_SEARCH_EVERY)
        if wait == 0:
            slower = list(searches)
            chosen.append(slower[turn % len(slower)])
        for attempt in chosen:
            if face := attempt.largest_face():
                return face
        return None

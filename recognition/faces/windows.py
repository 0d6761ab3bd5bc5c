"""Gathering a video's frames into windows, each of which gives one vector."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...arithmetic import ceil_div
from ...errors import UsageError
from ..data.frames import Frame, frames
from ..data.queries import Box, Query
from .faces import Faces

MOST_NOTES = 2

NumberedFrame = tuple[int, Frame | None]
"""A frame with its number. After the last frame comes the number of frames, with None."""


def numbered_frames(source: Any) -> Iterator[NumberedFrame]:
    """Yield a source's frames and then their end. If it breaks off, its error is raised after the end."""
    count = 0
    try:
        for frame in frames(source):
            yield count, frame
            count += 1
    except UsageError:
        yield count, None
        raise
    yield count, None


@dataclass
class _Step:
    """The frames from one answer to the next. Only the sum of their measurements is kept."""

    first: int
    time: float | None
    total: np.ndarray = field(default_factory=lambda: np.zeros(()))
    notes: list[str] = field(default_factory=list)  # one for each frame with a face
    errors: list[UsageError] = field(default_factory=list)  # one for each frame without
    box: Box | None = None


class Windows:
    """A sliding window, which after every `step` frames gives a query for the last `length` of them.

    `length` is rounded up to whole steps. Frames with no face are left out, and the note counts them.
    """

    def __init__(self, faces: Faces, name: str, length: int, step: int, *, tracked: bool) -> None:
        from .detector import Tracker

        self.faces, self._name, self._step_length = faces, name, step
        self._tracker = Tracker(quick=faces.search == "quick") if tracked else None
        self._steps: deque[_Step] = deque(maxlen=ceil_div(length, step))

    def add(self, number: int, frame: Frame | None) -> list[Query]:
        """Take the next item of `numbered_frames`, and return the query that it completes, if any."""
        if frame is None:
            is_unfinished = len(self._steps) > 0 and number % self._step_length != 0
            return [self._query(number - 1)] if is_unfinished else []
        if not self._steps or number % self._step_length == 0:
            self._steps.append(_Step(number, frame.time))
        step = self._steps[-1]
        try:
            face = self.faces.aligned(frame.picture, tracker=self._tracker)
        except UsageError as error:
            step.errors.append(type(error)(str(error)))  # without its traceback, which holds the pixels
        else:
            step.total = step.total + self.faces.features.measure(face.pixels)
            step.notes.append(face.note)
            step.box = face.box
        return [self._query(number)] if (number + 1) % self._step_length == 0 else []

    def _query(self, last: int) -> Query:
        """Return the query for the window that ends with frame number `last`."""
        oldest = self._steps[0]
        place: dict[str, Any] = {"frames": [oldest.first, last]}
        if oldest.time is not None:
            place["time"] = round(oldest.time, 3)
        notes = [note for step in self._steps for note in step.notes]
        errors = [error for step in self._steps for error in step.errors]
        newest = self._steps[-1]
        if not newest.notes:  # a face that has left gets no more answers from its earlier frames
            return Query.failed(self._name, newest.errors[0], place)
        mean = sum((step.total for step in self._steps), np.zeros(())) / len(notes)
        remarks = [note for note in dict.fromkeys(notes) if note][:MOST_NOTES]
        if errors:
            remarks.append(f"left out {len(errors)} of {len(errors) + len(notes)} frames ({errors[0]})")
        vector = self.faces.rounded(self.faces.features.combine(mean))
        return Query(self._name, vector, "; ".join(remarks), place=place, box=newest.box)

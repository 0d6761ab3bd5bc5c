"""How a model of faces turns pictures and videos into its integer vector."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from ...errors import UsageError
from ...protocol.plan.spec import Public
from ..data.frames import Frame, frames, has_frames
from ..data.images import read_image
from ..data.queries import Encoded, Levels, Query, narrow
from .alignment import align, resize
from .features import Features

Side = Annotated[int, Meta(ge=2, le=512)]
Window = Annotated[int, Meta(ge=1, le=10_000)]


class Faces(Public, frozen=True, tag="faces"):
    features: Features
    size: tuple[Side, Side]
    align: bool
    levels: Levels
    window: Window

    @property
    def length(self) -> int:
        return self.features.length(self.size)

    def face(self, source: Any, eyes: ArrayLike | None = None) -> tuple[np.ndarray, str]:
        """The face as the features see it, and a note if there were several."""
        image = read_image(source)
        if not self.align and eyes is None:
            return resize(image, self.size), ""
        try:
            return align(image, self.size, eyes)
        except UsageError as error:
            if isinstance(source, str | os.PathLike):
                raise UsageError(f"{source}: {error}") from None
            raise

    def vector(self, faces: Iterable[np.ndarray]) -> np.ndarray:
        return narrow(self.features.describe(faces) * (self.levels - 1))

    def encode(self, source: Any, eyes: ArrayLike | None = None) -> Encoded:
        face, note = self.face(source, eyes)
        return Encoded(self.vector([face]), note)

    def queries(self, path: Path, name: str, window: int | None) -> Iterator[Query]:
        if path.suffix.lower() in (".csv", ".tsv", ".npy"):
            raise UsageError(f"the model takes pictures, and {path} is a table")
        if not has_frames(path):
            encoded = self.encode(path)
            yield Query(name, encoded.vector, encoded.note)
            return
        length = window or self.window
        for _, run in groupby(enumerate(frames(path)), lambda item: item[0] // length):
            yield self._window(name, run)

    def _window(self, name: str, run: Iterator[tuple[int, Frame]]) -> Query:
        """Frames are read one at a time. Those with no face are left out, and the note counts them."""
        place: dict[str, Any] = {}
        notes, errors = [], []

        def faces() -> Iterator[np.ndarray]:
            for number, frame in run:
                place.setdefault("frames", [number, number])[1] = number
                if frame.time is not None:
                    place.setdefault("time", round(frame.time, 3))
                try:
                    face, note = self.face(frame.picture)
                except UsageError as error:
                    errors.append(str(error))
                else:
                    notes.append(note)
                    yield face

        found = faces()
        if (first := next(found, None)) is None:
            return Query(name, error=errors[0], place=place)
        vector = self.vector(chain([first], found))
        skipped = (
            f"left out {len(errors)} of {len(errors) + len(notes)} frames ({errors[0]})" if errors else ""
        )
        return Query(name, vector, "; ".join(filter(None, [max(notes), skipped])), place=place)

"""How a model of faces turns pictures and videos into its integer vector."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, structs
from numpy.typing import ArrayLike

from ... import cores
from ...errors import NoFaceError, UsageError
from ...protocol.plan.node import Public
from ..data.files import is_video, walk
from ..data.frames import Frame, frames, has_frames
from ..data.images import is_image, read_image
from ..data.queries import Encoded, Levels, Query, narrow
from ..data.tables import SPREADSHEETS
from .alignment import align, align_found, resize
from .crops import Crops, describe_crops
from .features import Features

Side = Annotated[int, Meta(ge=2, le=512)]
LOOK_AHEAD = 64
Window = Annotated[int, Meta(ge=1, le=10_000)]
SMALL_CROP = 64
"""A crop whose sides are at most this has too few pixels to repay more than a brief search."""
USUAL_EYES = "no face was found, so the eyes are put where the training pictures usually have them"
UNSEEN_EYES = (
    "no eye was seen, so their places are guessed",
    "one eye was not seen, so its place is guessed",
)


class Faces(Public, frozen=True, tag="faces"):
    """The settings that turn a picture into a vector.

    `window` is the number of video frames in one vector. The `quick` search ignores faces much smaller than
    the largest; release 1.0.0's models have the `thorough` one. `crops` describes the training pictures if
    they were tight crops.
    """

    features: Features
    size: tuple[Side, Side]
    align: bool
    levels: Levels
    window: Window
    search: Literal["thorough", "quick"] = "thorough"
    crops: Crops | None = None

    def fitted_to(self, pictures: Sequence[Any]) -> "Faces":
        """Return these settings with `crops` set if the training pictures are tight crops."""
        return structs.replace(self, crops=describe_crops(pictures)) if self.align else self

    @property
    def length(self) -> int:
        """The number of values in a vector."""
        return self.features.length(self.size)

    def face(self, source: Any, eyes: ArrayLike | None = None) -> tuple[np.ndarray, str]:
        """Return the face as the features see it, and a note on any doubt about it."""
        image = read_image(source)
        if not self.align and eyes is None:
            return resize(image, self.size), ""
        try:
            return self._found_face(image) if eyes is None else (align(image, self.size, eyes), "")
        except UsageError as error:
            if isinstance(source, str | os.PathLike):
                raise type(error)(f"{source}: {error}") from None
            raise

    def _found_face(self, image: np.ndarray) -> tuple[np.ndarray, str]:
        from .detector import face_in_small_crop, largest_face

        crops = self.crops if self.crops and self.crops.resembles(image) else None
        if crops and max(image.shape) <= SMALL_CROP:
            found = face_in_small_crop(image)
        else:
            found = largest_face(image, quick=self.search == "quick")
        if found is None:
            if crops is None:
                raise NoFaceError("no face found")
            return align_found(image, self.size, crops.pupils(image)), USUAL_EYES
        notes = [f"{found.among} faces; took the largest"] if found.among > 1 else []
        if found.eyes.seen < 2:
            notes.append(UNSEEN_EYES[found.eyes.seen])
        return align_found(image, self.size, found.eyes.pupils), "; ".join(notes)

    def vector(self, faces: Iterable[np.ndarray]) -> np.ndarray:
        """Return the vector of one face, or of the frames of a window together."""
        return narrow(self.features.describe(faces) * (self.levels - 1))

    def encode(self, source: Any, eyes: ArrayLike | None = None) -> Encoded:
        """Encode one picture."""
        face, note = self.face(source, eyes)
        return Encoded(self.vector([face]), note)

    def queries(self, path: Path, name: str, window: int | None) -> Iterator[Query]:
        """Yield a query for a picture, for each window of a video, or for each file in a folder.

        With a `window`, a folder's pictures are the frames of one video.
        """
        if path.suffix.lower() in (".csv", ".tsv", ".npy", *SPREADSHEETS):
            raise UsageError(f"the model takes pictures, and {path} is a table")
        if not has_frames(path):
            encoded = self.encode(path)
            yield Query(name, encoded.vector, encoded.note)
        elif path.is_dir() and window is None:
            yield from self._each_file(path)
        else:
            yield from self._windows(path, name, window or self.window)

    def _each_file(self, folder: Path) -> Iterator[Query]:
        files = [file for file in walk(folder) if is_video(file) or is_image(file)]
        if not files:
            raise UsageError(f"{folder} holds no images")

        def queries_of(file: Path) -> Iterator[Query]:
            try:
                yield from self.queries(file, str(file), None)
            except UsageError as error:
                yield Query(str(file), error=str(error))

        def ahead(file: Path) -> Iterable[Query]:
            return queries_of(file) if is_video(file) else list(queries_of(file))  # a video may be long

        yield from chain.from_iterable(cores.map_ahead(ahead, files))

    def _windows(self, path: Path, name: str, length: int) -> Iterator[Query]:
        """A video that breaks off gives the frames before the break, and then its error."""
        failures = []

        def readable() -> Iterator[Frame]:
            try:
                yield from frames(path)
            except UsageError as error:
                failures.append(error)

        for _, run in groupby(enumerate(readable()), lambda item: item[0] // length):
            yield self._window(name, run)
        if failures:
            raise failures[0]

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
        remarks = [note for note in dict.fromkeys(notes) if note][:2]
        if errors:
            remarks.append(f"left out {len(errors)} of {len(errors) + len(notes)} frames ({errors[0]})")
        return Query(name, vector, "; ".join(remarks), place=place)


def look_ahead(path: str | os.PathLike[str]) -> None:
    """Find the face in a picture, or in a folder's first pictures, before any card is known.

    Encoding them later then takes a time that does not depend on the search. Other inputs are passed over.
    """

    def search(file: Path) -> None:
        from .detector import remember

        with suppress(UsageError):
            remember(read_image(file))

    with suppress(UsageError, OSError):
        files = walk(Path(path)) if Path(path).is_dir() else [Path(path)]
        pictures = (file for file in files if file.is_file() and is_image(file))
        list(cores.map_ahead(search, islice(pictures, LOOK_AHEAD)))

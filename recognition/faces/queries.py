"""The queries that a picture, a video or a folder of them gives."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from ... import cores
from ...errors import NoFaceError, UsageError
from ..data.files import is_video, walk
from ..data.frames import has_frames
from ..data.images import is_image
from ..data.queries import Query
from ..data.sources import is_path, is_pipe, name_of, read_pipe
from ..data.tables import SPREADSHEETS
from .faces import Faces
from .windows import Windows, numbered_frames


def face_queries(
    settings: Faces, source: Any, window: int | None, *, all_faces: bool = False
) -> Iterator[Query]:
    """Yield a query for a picture, for each window of a video, or for each file in a folder.

    With a `window`, a folder's pictures are the frames of one video. With `all_faces`, a picture gives a
    query for each face. An input with no face, or a window with none, is a query with an error.
    """
    name = name_of(source)
    if is_pipe(source):
        source = read_pipe(source)
    if is_path(source) and Path(source).suffix.lower() in (".csv", ".tsv", ".npy", *SPREADSHEETS):
        raise UsageError(f"the model takes pictures, and {source} is a table")
    if not has_frames(source):
        yield from _picture_queries(settings, source, name, all_faces)
    elif is_path(source) and Path(source).is_dir() and window is None:
        yield from _folder_queries(settings, Path(source), all_faces)
    elif all_faces:
        raise UsageError(f"{name} is a video, in which only the largest face is followed")
    else:
        # Tracking can find a face a few frames late, so a model from release 1.0.0 does without it.
        length = window or settings.window
        windows = Windows(settings, name, length, step=length, tracked=settings.search == "quick")
        for number, frame in numbered_frames(source):
            yield from windows.add(number, frame)


def _picture_queries(settings: Faces, source: Any, name: str, all_faces: bool) -> list[Query]:
    try:
        faces = settings.encode_all(source) if all_faces else [settings.encode(source)]
    except NoFaceError as error:
        return [Query.failed(name, error)]
    return [
        Query(name, face.vector, face.note, place={"face": number} if all_faces else {}, box=face.box)
        for number, face in enumerate(faces, 1)
    ]


def _folder_queries(settings: Faces, folder: Path, all_faces: bool) -> Iterator[Query]:
    files = [file for file in walk(folder) if is_video(file) or is_image(file)]
    if not files:
        raise UsageError(f"{folder} holds no images")

    def queries_of(file: Path) -> Iterator[Query]:
        try:
            yield from face_queries(settings, file, None, all_faces=all_faces)
        except UsageError as error:
            yield Query.failed(str(file), error)

    def begin(file: Path) -> Iterable[Query]:
        # A picture is encoded ahead. A video may be long, so it is read only when its turn comes.
        return queries_of(file) if is_video(file) else list(queries_of(file))

    yield from chain.from_iterable(cores.map_ahead(begin, files))

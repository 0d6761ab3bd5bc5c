"""Reading frames from a video, a folder of pictures or an iterable."""

from collections.abc import Iterable, Iterator
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import UsageError
from ...storage import reading
from .files import entries, is_video
from .images import begins_as_image, is_image
from .sources import is_file, is_path, is_pipe, name_of, opened
from .video import begins_as_video, decode_video


class Frame(NamedTuple):
    """A frame has a picture's pixels or path and, in a video, its time in seconds."""

    picture: Any
    time: float | None = None


def has_frames(source: Any) -> bool:
    """Say whether a source is a folder or a video. A path is known by its name, and the rest by content."""
    if is_path(source):
        return is_video(Path(source)) or Path(source).is_dir()
    if not is_file(source) or is_pipe(source) or begins_as_image(source):
        return False
    with opened(source) as file:
        return begins_as_video(file)


def frames(source: Any) -> Iterator[Frame]:
    """Yield the frames of a video, of a folder of pictures, or of any iterable of pictures.

    A video that is cut short raises UsageError after its last frame.
    """
    name = name_of(source)
    if is_path(source) and Path(source).is_dir():
        pictures = [file for file in entries(Path(source)) if file.is_file() and is_image(file)]
        if not pictures:
            raise UsageError(f"{source} holds no images")
        yield from map(Frame, pictures)
    elif is_pipe(source):
        # A pipe is decoded as it comes, because a live stream has no end.
        with reading(name):
            yield from starmap(Frame, decode_video(source, name))
    elif is_file(source):
        with opened(source) as file:
            yield from starmap(Frame, decode_video(file, name))
    elif isinstance(source, Iterable):
        yield from map(Frame, source)
    else:
        raise UsageError(f"expected a video or an iterable of frames, not {type(source).__name__}")

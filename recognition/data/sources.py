"""The forms in which a picture or a video may come: a path, a file's bytes, an open file, or pixels."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from ...errors import UsageError
from ...storage import MAX_FILE_BYTES, PIPE_BLOCK, reading

Channels = Literal["rgb", "bgr"]
"""A colour array has its channels in one of these orders. OpenCV's is `bgr`. Alpha comes last in both."""


def is_path(source: Any) -> bool:
    """Say whether a source names a file or a folder."""
    return isinstance(source, str | os.PathLike)


def is_file(source: Any) -> bool:
    """Say whether a source is a path, a file's bytes or an open file, and so needs decoding."""
    return is_path(source) or isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "read")


def is_pipe(source: Any) -> bool:
    """Say whether a source is an open file that can be read only once."""
    if not hasattr(source, "read") or getattr(source, "closed", False):
        return False
    return not (hasattr(source, "seekable") and source.seekable())


def name_of(source: Any) -> str:
    """Return what to call a source in a message."""
    return str(source) if is_path(source) else "the input"


def read_pipe(pipe: IO[bytes]) -> bytes:
    """Return all that an open file still holds."""
    contents = io.BytesIO()
    with reading(name_of(pipe)):
        _check_binary(pipe)
        while block := pipe.read(PIPE_BLOCK):
            contents.write(block)
            if contents.tell() > MAX_FILE_BYTES:
                raise UsageError(f"{name_of(pipe)} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
    return contents.getvalue()


@contextmanager
def opened(source: Any) -> Iterator[IO[bytes]]:
    """Give a source as a binary file at its start. A failure in the block becomes a UsageError that names it.

    A file that the caller opened stays open.
    """
    with reading(name_of(source)):
        if is_path(source):
            with Path(source).open("rb") as file:
                yield file
        elif is_pipe(source):
            yield io.BytesIO(read_pipe(source))
        elif hasattr(source, "read"):
            _check_binary(source)
            source.seek(0)
            yield source
        else:
            yield io.BytesIO(source)


def as_rgb(source: Any, channels: Channels) -> Any:
    """Return a colour array with its channels in RGB order, and any other source as it is."""
    if channels not in ("rgb", "bgr"):
        raise UsageError(f"channels must be 'rgb' or 'bgr', not {channels!r}")
    is_colour = isinstance(source, np.ndarray) and source.ndim == 3 and source.shape[2] in (3, 4)
    if channels == "rgb" or not is_colour:
        return source
    has_alpha = source.shape[2] == 4
    return source[..., [2, 1, 0, 3]] if has_alpha else source[..., ::-1]


def _check_binary(file: Any) -> None:
    if getattr(file, "closed", False):
        raise UsageError(f"{name_of(file)} is a closed file")
    if isinstance(file, io.TextIOBase):
        raise UsageError(f"{name_of(file)} is open as text; open it with 'rb', or give sys.stdin.buffer")

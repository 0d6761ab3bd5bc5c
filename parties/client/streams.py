"""Videos that are classified while they arrive, a frame at a time."""

import io
from typing import Any

from ...recognition.card import Card
from ...recognition.data.frames import has_frames
from ...recognition.data.queries import Query
from ...recognition.data.sources import is_pipe
from ...recognition.faces.windows import NumberedFrame, Windows

HEAD_BYTES = 512
STREAM_SIGNATURES = (b"\x1a\x45\xdf\xa3", b"G", b"FLV")
"""How Matroska, an MPEG transport stream and Flash video begin. An MP4 may have its index at the end."""


def is_live_video(source: Any) -> bool:
    """Say whether a source is a pipe with a video that can be decoded before it ends. Nothing is consumed."""
    if not (is_pipe(source) and isinstance(source, io.BufferedReader)):
        return False
    head = source.peek(HEAD_BYTES)
    return head.startswith(STREAM_SIGNATURES) and has_frames(head)


class UnbufferedPipe:
    """Reads a pipe that `is_live_video` has looked into, and returns whatever has come.

    The pipe's own `read` would wait for a whole block. It would also hold a lock while it waits, and the
    interpreter aborts if that of standard input is held when it exits.
    """

    def __init__(self, pipe: io.BufferedReader) -> None:
        self._head = io.BytesIO(pipe.read1())
        self._rest = pipe.raw

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes, which are none only at the end."""
        return self._head.read(size) or self._rest.read(size) or b""


class WindowReader:
    """A `Reader` whose sources are the frames of one video, and whose inputs are windows of them.

    The `length` of a window is the model's by default, and the `step` between two is that length.
    """

    def __init__(self, name: str, length: int | None, step: int | None) -> None:
        self._name, self._length, self._step = name, length, step
        self._windows: Windows | None = None

    def __call__(self, card: Card, frame: NumberedFrame) -> list[Query]:
        # A new model starts its windows afresh.
        if self._windows is None or self._windows.faces is not card.inputs:
            length = self._length or card.faces.window
            self._windows = Windows(card.faces, self._name, length, self._step or length, tracked=True)
        return self._windows.add(*frame)

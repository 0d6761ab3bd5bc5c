"""Gathers many small pieces from the server into frames of bounded size."""

import numpy as np

from ...errors import PeerError
from .messages import Message
from .party import Steps
from .session import Part

FRAME = 1 << 18


class Chunk(Message, frozen=True):
    """The next bytes of a stream."""

    data: bytes


class Stream:
    """One end writes pieces and the other reads them, in the same sizes and order. Then both call `flush`."""

    def __init__(self, part: Part, kind: type[Chunk]) -> None:
        self._part, self._kind = part, kind
        self._unsent: list[np.ndarray] = []
        self._size = 0
        self._unread = memoryview(b"")

    def write(self, *arrays: np.ndarray) -> Steps[None]:
        """Send the bytes of contiguous arrays as one piece. They must not change before the next flush."""
        size = 0
        for array in arrays:
            size += array.nbytes
        if self._size + size > FRAME:
            yield from self.flush()
        self._unsent += arrays
        self._size += size
        if self._size >= FRAME:
            yield from self.flush()

    def read(self, size: int) -> Steps[memoryview]:
        """Return the next piece, which has `size` bytes."""
        if not self._unread:
            self._unread = memoryview((yield from self._part.receive(self._kind, max(FRAME, size))).data)
        piece, self._unread = self._unread[:size], self._unread[size:]
        if len(piece) != size:
            raise PeerError(f"a {self._kind.__name__} message is too short")
        return piece

    def flush(self) -> Steps[None]:
        """Send what is waiting, or check that all that came was read."""
        if self._unread:
            raise PeerError(f"a {self._kind.__name__} message is too long")
        if self._unsent:
            data = b"".join(self._unsent)  # pyright: ignore[reportArgumentType]
            self._unsent, self._size = [], 0
            yield from self._part.send(self._kind(data))

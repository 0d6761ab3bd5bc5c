"""Many small pieces from the server, gathered into frames of bounded size."""

from ...errors import PeerError
from .messages import Message
from .party import Steps
from .session import Part

FRAME = 1 << 18


class Chunk(Message, frozen=True):
    data: bytes


class Stream:
    """Both ends name the same pieces in the same order, then call `flush`."""

    def __init__(self, part: Part, kind: type[Chunk]) -> None:
        self._part, self._kind = part, kind
        self._unsent: list[bytes] = []
        self._size = 0
        self._unread = memoryview(b"")

    def write(self, piece: bytes) -> Steps[None]:
        if self._size + len(piece) > FRAME:
            yield from self.flush()
        self._unsent.append(piece)
        self._size += len(piece)
        if self._size >= FRAME:
            yield from self.flush()

    def read(self, size: int) -> Steps[memoryview]:
        if not self._unread:
            self._unread = memoryview((yield from self._part.receive(self._kind, max(FRAME, size))).data)
        piece, self._unread = self._unread[:size], self._unread[size:]
        if len(piece) != size:
            raise PeerError(f"a {self._kind.__name__} message is too short")
        return piece

    def flush(self) -> Steps[None]:
        if self._unread:
            raise PeerError(f"a {self._kind.__name__} message is too long")
        if self._unsent:
            data, self._unsent, self._size = b"".join(self._unsent), [], 0
            yield from self._part.send(self._kind(data))

"""Links inside one process, which carry the same bytes as a socket would."""

import asyncio
import time
from collections import deque

from ..errors import LinkClosed
from .host import Host, InlineHost
from .link import MeshLink, Network, check_size

BUFFER = 1 << 22


class _Pipe:
    """One direction of a link."""

    __slots__ = "changed", "closed_at", "frames", "room", "size"

    def __init__(self) -> None:
        self.frames: deque[tuple[float, bytes]] = deque()
        """Each frame, after the time at which it was sent."""
        self.size, self.room = 0, BUFFER
        self.closed_at: float | None = None
        self.changed = asyncio.Event()

    async def change(self) -> None:
        self.changed.clear()
        await self.changed.wait()


class MemoryLink(MeshLink):
    """One end of a pair of queues."""

    room = BUFFER

    def __init__(self, outgoing: _Pipe, incoming: _Pipe) -> None:
        self._outgoing, self._incoming = outgoing, incoming

    async def send(self, frame: bytes) -> None:
        pipe = self._outgoing
        while pipe.size > pipe.room and pipe.closed_at is None:
            await pipe.change()
        if pipe.closed_at is not None:
            raise LinkClosed("the connection was closed")
        pipe.frames.append((time.perf_counter(), frame))
        pipe.size += len(frame)
        pipe.changed.set()

    async def receive(self, limit: int) -> bytes:
        pipe = self._incoming
        await self.ready(limit)
        if not pipe.frames:
            raise LinkClosed("the connection was closed")
        _, frame = pipe.frames.popleft()
        pipe.size -= len(frame)
        pipe.changed.set()
        check_size(len(frame), limit)
        return frame

    async def close(self) -> None:
        for pipe in (self._outgoing, self._incoming):
            pipe.closed_at = pipe.closed_at or time.perf_counter()
            pipe.changed.set()

    def arrival(self) -> float | None:
        pipe = self._incoming
        return pipe.frames[0][0] if pipe.frames else pipe.closed_at

    async def ready(self, limit: int) -> None:
        while self.arrival() is None:
            await self._incoming.change()

    def make_room(self, size: int) -> None:
        self.room = self._incoming.room = size
        self._incoming.changed.set()

    def is_full(self) -> bool:
        return self._incoming.size > self.room and self._incoming.closed_at is None


class MemoryNetwork(Network):
    """Links in memory. With `inline`, parties take turns on the event loop, which suits toy keys."""

    def __init__(self, *, inline: bool = False) -> None:
        self._host = InlineHost() if inline else Host()

    async def connect(self, first: str, second: str) -> tuple[MeshLink, MeshLink]:
        there, back = _Pipe(), _Pipe()
        return MemoryLink(there, back), MemoryLink(back, there)

    def host(self, name: str) -> Host:
        return self._host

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

    __slots__ = "capacity", "changed", "closed_at", "frames", "size"

    def __init__(self) -> None:
        self.frames: deque[tuple[float, bytes]] = deque()
        """The time at which each unread frame was sent, and the frame."""
        self.size, self.capacity = 0, BUFFER
        self.closed_at: float | None = None
        self.changed = asyncio.Event()

    async def next_change(self) -> None:
        self.changed.clear()
        await self.changed.wait()


class MemoryLink(MeshLink):
    """One end of a pair of queues."""

    capacity = BUFFER

    def __init__(self, outgoing: _Pipe, incoming: _Pipe) -> None:
        self._outgoing, self._incoming = outgoing, incoming

    async def send(self, frame: bytes) -> None:
        pipe = self._outgoing
        while pipe.size > pipe.capacity and pipe.closed_at is None:
            await pipe.next_change()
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
            if pipe.closed_at is None:
                pipe.closed_at = time.perf_counter()
            pipe.changed.set()

    def arrival(self) -> float | None:
        pipe = self._incoming
        if not pipe.frames:
            return pipe.closed_at
        sent_at, _ = pipe.frames[0]
        return sent_at

    async def ready(self, limit: int) -> None:
        while self.arrival() is None:
            await self._incoming.next_change()

    def set_capacity(self, size: int) -> None:
        self.capacity = self._incoming.capacity = size
        self._incoming.changed.set()

    def is_full(self) -> bool:
        return self._incoming.size > self.capacity and self._incoming.closed_at is None


class MemoryNetwork(Network):
    """A network of links in memory. With `inline`, parties work on the event loop, which suits toy keys."""

    def __init__(self, *, inline: bool = False) -> None:
        self._host = InlineHost() if inline else Host()

    async def connect(self, first: str, second: str) -> tuple[MeshLink, MeshLink]:
        there, back = _Pipe(), _Pipe()
        return MemoryLink(there, back), MemoryLink(back, there)

    def host(self, name: str) -> Host:
        return self._host

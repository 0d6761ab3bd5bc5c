"""Frames over TCP, with or without TLS.

Two markers may stand in the place of a frame's length. Each end sends a heartbeat every two seconds, which
tells a peer who computes for minutes from one who is gone, through any proxy. An end that is done says
goodbye.
"""

import asyncio
import math
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self, cast

from ..errors import LinkClosed, LinkError
from .link import HEADER, MeshLink, check_size

TIMEOUT = 60.0
MAX_WAIT = 3600.0
HEARTBEAT_SECONDS = 2.0
CLOSE_TIMEOUT = 1.0
MIN_BYTES_A_SECOND = 1 << 14
"""Once a frame has begun, it must come at least this fast."""
SPARE_HEARTBEATS = 16
"""A peer may send heartbeats at twice the proper rate, and this many more, before it is dropped."""
BUFFER = 1 << 20
LONG_FRAME = 1 << 16
HEARTBEAT, GOODBYE = bytes(HEADER), b"\xffBYE"


class Unreachable(LinkError):
    """Nothing answered at the address."""


class _ReadBuffer(threading.local):
    """The buffer into which all of a thread's links read.

    Without it, asyncio allocates 256 kB for each TLS record of 16 kB.
    """

    def __init__(self) -> None:
        self.view = memoryview(bytearray(BUFFER // 2))


_read_buffer = _ReadBuffer()


class TcpLink(MeshLink, asyncio.BufferedProtocol):
    """A link over a socket.

    `timeout` is the seconds for which the peer may be silent, and `max_wait` is the seconds that a send or
    a receive may wait for a peer who still sends heartbeats.
    """

    exposed = True
    capacity = BUFFER
    transport: asyncio.Transport | None = None
    on_connection: Callable[[], None] | None = None
    """Called once the connection is up, which under TLS is after the handshake."""

    def __init__(self, timeout: float = TIMEOUT, max_wait: float = MAX_WAIT) -> None:
        self.timeout, self.max_wait, self.close_timeout = timeout, max_wait, CLOSE_TIMEOUT
        self.bytes_sent = self.bytes_received = 0
        self.closing = False
        """Whether this end has said goodbye."""
        self._loop = asyncio.get_running_loop()
        self._unread = bytearray()
        self._wanted = 0
        """How many bytes a reader is waiting for. The buffer may grow past its capacity to hold them."""
        self._last_heard = self._opened_at = self._loop.time()
        self._heartbeats = 0
        self._congested = False
        self._waiters: set[asyncio.Future[None]] = set()

    @classmethod
    async def over(cls, sock: socket.socket, timeout: float = TIMEOUT, max_wait: float = MAX_WAIT) -> Self:
        """Return a link without TLS on a connected socket."""
        link = cls(timeout, max_wait)
        await link._loop.create_connection(lambda: link, sock=sock)
        return link

    async def send(self, frame: bytes) -> None:
        if self._write(len(frame).to_bytes(HEADER), frame):
            self.bytes_sent += HEADER + len(frame)
            if await self._until(lambda: not self._congested, self.max_wait, "read"):
                return
        raise LinkClosed("the connection was closed")

    async def receive(self, limit: int) -> bytes:
        if await self._wait_for_bytes(HEADER, self.max_wait, "answer"):
            size = self._next_size()
            check_size(size, limit)
            seconds = self.timeout + size / MIN_BYTES_A_SECOND
            if await self._wait_for_bytes(HEADER + size, seconds, "send a frame"):
                return self._take(size)
        if self._unread:
            raise LinkError("the connection ended inside a frame")
        raise LinkClosed("the connection was closed")

    async def close(self) -> None:
        """Wait up to `close_timeout` seconds for the peer to read everything and hang up.

        A socket that closes first answers the next heartbeat with a reset, which erases what is on its way.
        """
        try:
            if self._write(GOODBYE):
                self.closing = True
                self.timeout = min(self.timeout, 2 * HEARTBEAT_SECONDS)
                with suppress(LinkError):
                    await self._until(self._discard, self.close_timeout, "hang up")
        finally:
            self.abort()

    def arrival(self) -> float | None:
        has_whole_frame = len(self._unread) >= HEADER + self._next_size()
        return self._last_heard if has_whole_frame or self.ended else None

    async def ready(self, limit: int) -> None:
        if await self._wait_for_bytes(HEADER, math.inf, "answer") and self._next_size() <= limit:
            await self._wait_for_bytes(HEADER + self._next_size(), math.inf, "send a frame")

    def set_capacity(self, size: int) -> None:
        self.capacity = size
        if self.transport and not self.is_full():
            self.transport.resume_reading()

    def is_full(self) -> bool:
        return len(self._unread) > self.capacity and len(self._unread) >= self._wanted and not self.ended

    def linger(self) -> None:
        self.close_timeout = self.max_wait

    def abort(self) -> None:
        """Drop the connection at once, with whatever is unsent."""
        self.ended = True
        if self.transport:
            self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(BUFFER)
        self._next_beat = self._loop.call_later(HEARTBEAT_SECONDS, self._beat)
        if self.on_connection:
            self.on_connection()

    def get_buffer(self, sizehint: int) -> memoryview:
        return _read_buffer.view

    def buffer_updated(self, nbytes: int) -> None:
        self._unread += _read_buffer.view[:nbytes]
        self._last_heard = self._loop.time()
        self._consume_markers()
        if len(self._unread) >= self._wanted:
            self._wake()
            if self.transport and self.is_full():
                self.transport.pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended, self.transport = True, None
        self._next_beat.cancel()
        self._wake()

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._wake()

    def _write(self, *pieces: bytes) -> bool:
        """Hand the pieces to the socket, and return False if it takes no more."""
        if self.ended or self.closing or not self.transport or self.transport.is_closing():
            return False
        if len(pieces[-1]) >= LONG_FRAME and self.transport.get_extra_info("ssl_object"):
            # TLS encrypts the pieces where they lie, which saves copying a long frame behind its header.
            self.transport.writelines(pieces)
        else:
            self.transport.write(b"".join(pieces))
        return True

    def _next_size(self) -> int:
        return int.from_bytes(self._unread[:HEADER])

    def _take(self, size: int) -> bytes:
        with memoryview(self._unread) as view:
            frame = bytes(view[HEADER : HEADER + size])
        del self._unread[: HEADER + size]
        self.bytes_received += HEADER + size
        self._consume_markers()
        return frame

    def _consume_markers(self) -> None:
        """Act on the heartbeats and the goodbye that come before the next frame."""
        while self._unread.startswith((HEARTBEAT, GOODBYE)):
            self._heartbeats += 1
            heartbeats_due = (self._loop.time() - self._opened_at) / HEARTBEAT_SECONDS
            is_flood = self._heartbeats > 2 * heartbeats_due + SPARE_HEARTBEATS
            if is_flood or self._unread.startswith(GOODBYE):
                self._unread.clear()
                self.abort()
            del self._unread[:HEADER]

    def _discard(self) -> bool:
        """Drop what has come. As a condition for `_until` this never holds, so that waits for the end."""
        self._unread.clear()
        return False

    async def _wait_for_bytes(self, size: int, seconds: float, task: str) -> bool:
        """Wait until `size` bytes are unread, and return False if the connection ends first."""
        self._wanted = size
        try:
            return await self._until(lambda: len(self._unread) >= size, seconds, task)
        finally:
            self._wanted = 0

    async def _until(self, ready: Callable[[], bool], seconds: float, task: str) -> bool:
        """Wait until `ready()`, and return False if the connection ends first.

        `task` says what the peer has failed to do if that takes over `seconds`.
        """
        start = self._loop.time()
        while not ready():
            if self.ended or not self.transport:
                return False
            now, silent_at = self._loop.time(), max(start, self._last_heard) + self.timeout
            if now >= silent_at:
                raise LinkError(f"the peer was silent for {self.timeout:g} s")
            if now >= start + seconds:
                raise LinkError(f"the peer took over {seconds:.0f} s to {task}")
            if not self.is_full():
                self.transport.resume_reading()
            waiter = self._loop.create_future()
            self._waiters.add(waiter)
            alarm = self._loop.call_at(min(silent_at, start + seconds), self._wake)
            try:
                await waiter
            finally:
                alarm.cancel()
                self._waiters.discard(waiter)
        return True

    def _wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)

    def _beat(self) -> None:
        # While the socket is congested, the bytes that wait in it do a heartbeat's job.
        if self._congested or self._write(HEARTBEAT):
            self._next_beat = self._loop.call_later(HEARTBEAT_SECONDS, self._beat)


def without_delay(sock: socket.socket) -> socket.socket:
    """Turn Nagle's algorithm off, which asyncio does only on sockets that it made itself."""
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock

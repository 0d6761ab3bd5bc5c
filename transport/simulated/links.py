"""Simulated links, which stamp each frame with its time of arrival and may damage it."""

import asyncio
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ...errors import Deadlock, LinkClosed, LinkError
from ..link import HEADER, MeshLink, check_size
from ..local_mesh import DEADLOCK_SECONDS, describe_deadlock
from ..profiles import Fault, Profile
from .hosts import SimulatedHost

BUFFER = 1 << 22
TIMEOUT = DEADLOCK_SECONDS


class Wait(NamedTuple):
    """One party's wait for another."""

    peer: str
    is_over: Callable[[], bool]


Waits = dict[str, Wait]
"""The current waits, by the name of the party that waits."""


class _Ending(NamedTuple):
    """How a connection ended, and when the news of that arrives."""

    arrival: float
    kind: type[LinkError]
    reason: str

    def error(self) -> LinkError:
        return self.kind(self.reason)


class _Transit(NamedTuple):
    """A frame on its way. It is `intact` if it is the one that was due."""

    first_bit: float
    last_bit: float
    frame: bytes
    intact: bool


@dataclass(eq=False)
class Pipe:
    """One direction of a connection."""

    sender: SimulatedHost
    profile: Callable[[], Profile]
    seed: str
    """The seed of the jitter."""
    frames: deque[_Transit] = field(default_factory=deque)
    reads: deque[tuple[float, int]] = field(default_factory=deque)
    """When each frame was read, and its size, until the sender has taken that in."""
    buffered: int = 0
    """The bytes that the sender takes to be unread."""
    unread: int = 0
    capacity: int = BUFFER
    free_at: float = 0.0
    """When the last frame will have left the sender."""
    held: bytes | None = None
    """A frame that a `reorder` fault keeps back until the next one has been sent."""
    stalled_at: float | None = None
    end: _Ending | None = None
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def put(self, frame: bytes, *, intact: bool = True) -> None:
        """Send a frame on its way, unless the pipe has stalled."""
        self.buffered += len(frame)
        self.unread += len(frame)
        if self.stalled_at is None:
            self.frames.append(_Transit(*self._passage(HEADER + len(frame)), frame, intact))
        self.changed.set()

    def finish(self, error: type[LinkError], reason: str) -> None:
        """End the pipe, behind the frames that are on their way."""
        if self.end is None:
            _, arrival = self._passage(0)
            self.end = _Ending(arrival, error, reason)
        self.changed.set()

    @cached_property
    def _jitter(self) -> random.Random:
        return random.Random(self.seed)

    def _passage(self, size: int) -> tuple[float, float]:
        """Return when the first and the last of `size` bytes arrive."""
        profile, start = self.profile(), max(self.free_at, self.sender.now())
        self.free_at = max(start + 8 * size / profile.bandwidth, self.sender.uplink.carry(size, start))
        delay = profile.round_trip / 2
        if profile.jitter:
            delay += self._jitter.uniform(0, profile.jitter)
        return start + delay, self.free_at + delay


class SimulatedLink(MeshLink):
    """One end of a simulated connection.

    `next_fault` is called for each frame that it sends. It looks for deadlocks among `waits`, which is None
    under `simulate`, where the meshes do that.
    """

    capacity = BUFFER

    def __init__(
        self,
        outgoing: Pipe,
        incoming: Pipe,
        waits: Waits | None,
        next_fault: Callable[[], Fault | None],
        *,
        authenticated: bool,
    ) -> None:
        self._outgoing, self._incoming, self._waits = outgoing, incoming, waits
        self._next_fault, self._authenticated = next_fault, authenticated
        self.host, self.peer = outgoing.sender, incoming.sender

    async def send(self, frame: bytes) -> None:
        pipe = self._outgoing
        await self._wait_for_capacity()
        if pipe.end:
            raise pipe.end.error()
        held, pipe.held = pipe.held, None
        if fault := self._next_fault():
            self._send_with_fault(fault, frame)
        else:
            pipe.put(frame, intact=held is None)
        if held is not None:
            pipe.put(held, intact=False)

    async def receive(self, limit: int) -> bytes:
        pipe = self._incoming
        await self._until(pipe, self._has_news, "was silent")
        if pipe.end and not pipe.frames:
            self.host.reach(pipe.end.arrival)
            raise pipe.end.error()
        first_bit, last_bit, frame, intact = pipe.frames.popleft()
        self.host.reach(max(last_bit, self.host.downlink.carry(HEADER + len(frame), first_bit)))
        pipe.unread -= len(frame)
        pipe.reads.append((self.host.now(), len(frame)))
        pipe.changed.set()
        if self._authenticated and not intact:
            raise LinkError("the connection broke: a frame failed its integrity check")
        check_size(len(frame), limit)
        return frame

    async def close(self) -> None:
        self._finish(LinkClosed, "the connection was closed")

    def arrival(self) -> float | None:
        pipe = self._incoming
        if pipe.frames:
            return pipe.frames[0].last_bit
        if pipe.stalled_at is not None:
            return pipe.stalled_at + TIMEOUT
        return pipe.end.arrival if pipe.end else None

    async def ready(self, limit: int) -> None:
        await self._until(self._incoming, self._has_news, "was silent")

    def set_capacity(self, size: int) -> None:
        self.capacity = self._incoming.capacity = size
        self._incoming.changed.set()

    def is_full(self) -> bool:
        pipe = self._incoming
        return pipe.unread > pipe.capacity and not pipe.end and pipe.stalled_at is None

    @property
    def open(self) -> bool:
        """Whether neither end has hung up."""
        return not self._outgoing.end

    async def _wait_for_capacity(self) -> None:
        """Wait, on the virtual clock too, until the peer has read enough of what was sent."""
        pipe = self._outgoing

        def has_changed() -> bool:
            return bool(pipe.reads or pipe.end) or pipe.buffered <= pipe.capacity

        while pipe.buffered > pipe.capacity and not pipe.end:
            await self._until(pipe, has_changed, "stopped reading")
            if pipe.reads:
                moment, size = pipe.reads.popleft()
                pipe.buffered -= size
                # Frames in transit take no room, so that the buffer never limits a long, fast link.
                profile = pipe.profile()
                self.host.reach(moment - profile.round_trip / 2 - profile.jitter)

    def _has_news(self) -> bool:
        pipe = self._incoming
        return bool(pipe.frames or (pipe.end and pipe.stalled_at is None))

    def _finish(self, error: type[LinkError], reason: str) -> None:
        for pipe in (self._outgoing, self._incoming):
            pipe.finish(error, reason)

    def _send_with_fault(self, fault: Fault, frame: bytes) -> None:
        pipe = self._outgoing
        match fault.kind:
            case "drop":
                self._finish(LinkError, "the connection broke")
                raise LinkError("the connection broke")
            case "stall":
                pipe.stalled_at = self.host.now()
                pipe.put(frame)
            case "corrupt":
                byte, bit = divmod(int(8 * len(frame) * fault.position), 8)
                damaged = bytearray(frame)
                damaged[byte] ^= 1 << bit
                pipe.put(bytes(damaged), intact=False)
            case "duplicate":
                pipe.put(frame)
                pipe.put(frame, intact=False)
            case "reorder":
                pipe.held = frame

    async def _until(self, pipe: Pipe, ready: Callable[[], bool], complaint: str) -> None:
        """Wait until `ready()`, or time out at once if that could never be."""
        waits = {} if self._waits is None else self._waits
        waits[self.host.name] = Wait(self.peer.name, ready)
        try:
            while not ready():
                if pipe.stalled_at is not None:
                    self.host.reach(self.host.clock + TIMEOUT)
                    raise LinkError(f"the {self.peer.name} {complaint} for {TIMEOUT:g} s")
                if cycle := _cycle(waits, self.host.name):
                    self.host.reach(self.host.clock + TIMEOUT)
                    raise Deadlock(describe_deadlock(cycle))
                pipe.changed.clear()
                await pipe.changed.wait()
        finally:
            waits.pop(self.host.name, None)


def _cycle(waits: Waits, start: str) -> dict[str, str]:
    """Return who waits for whom, if `start` waits for a party that in the end waits for it."""
    cycle, name = {}, start
    while name in waits and name not in cycle and not waits[name].is_over():
        cycle[name] = f"waits for the {waits[name].peer}"
        name = waits[name].peer
    return cycle if name == start else {}

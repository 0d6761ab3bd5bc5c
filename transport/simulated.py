"""A network on a virtual clock. Nothing sleeps.

Each party has its own clock, which moves on by the time that its work really takes. A frame is stamped
with when it would arrive, and its reader's clock jumps there. One party works at a time, so each is
measured as if it had this machine to itself.
"""

import asyncio
import math
import random
import time
from collections import Counter, deque
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeVar
from weakref import WeakKeyDictionary

from ..errors import Deadlock, LinkClosed, LinkError, UsageError
from .bandwidth import Line
from .host import Host, IdleWork
from .link import HEADER, MeshLink, Network, check_size
from .local_mesh import DEADLOCK_SECONDS, describe_deadlock
from .profiles import Fault, Profile, parse_bandwidth

T = TypeVar("T")
Waits = dict[str, tuple[str, Callable[[], bool]]]
"""For each party that waits: for whom, and whether it can go on."""

BUFFER = 1 << 22
TIMEOUT = DEADLOCK_SECONDS
OPENING_ROUND_TRIPS = 2
"""What an authenticated link takes to open: the TLS handshake, then the token."""


class SimulatedHost(Host):
    """A party's virtual clock, and its own line to the network in each direction."""

    virtual = own_clock = True

    def __init__(self, name: str, processors: WeakKeyDictionary, bandwidth: float) -> None:
        super().__init__()
        self.name, self.clock, self._processors = name, 0.0, processors
        self.uplink, self.downlink = Line(bandwidth), Line(bandwidth)
        self._busy_since: float | None = None

    def now(self) -> float:
        return self.clock + (time.perf_counter() - self._busy_since if self._busy_since else 0.0)

    def reach(self, moment: float) -> None:
        self.clock = max(self.clock, moment)

    async def compute(self, work: Callable[[], T], *, brief: bool = False) -> T:
        async with self._processors.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            # The last party to work first hands on its frames and events, off this one's clock.
            await asyncio.sleep(0)
            self._busy_since = time.perf_counter()
            try:
                return work() if brief else await super().compute(work)
            finally:
                self.clock, self._busy_since = self.now(), None

    async def wait(self, event: Coroutine[Any, Any, T], idle_work: IdleWork) -> T:
        """A wait's length is known only afterwards, so the clock goes back to fill it with idle work."""
        start = self.clock
        result = await event
        end, self.clock = self.clock, start
        while self.clock < end and (work := idle_work()):
            await work()
        self.reach(end)
        return result


class _InstantHost(SimulatedHost):
    """Its work takes no virtual time."""

    async def compute(self, work: Callable[[], T], *, brief: bool = False) -> T:
        return work()

    async def wait(self, event: Coroutine[Any, Any, T], idle_work: IdleWork) -> T:
        return await event


class _Transit(NamedTuple):
    """A frame on its way. It is `intact` if it is the one that was due."""

    first_bit: float
    last_bit: float
    frame: bytes
    intact: bool


@dataclass(eq=False)
class _Pipe:
    """One direction of a connection."""

    sender: SimulatedHost
    profile: Callable[[], Profile]
    seed: str
    """For the jitter."""
    frames: deque[_Transit] = field(default_factory=deque)
    reads: deque[tuple[float, int]] = field(default_factory=deque)
    """When each frame was read, and its size, until the sender has taken that in."""
    buffered: int = 0
    """The bytes that the sender takes to be unread."""
    unread: int = 0
    room: int = BUFFER
    free_at: float = 0.0
    held: bytes | None = None
    stalled_at: float | None = None
    end: tuple[float, type[LinkError], str] | None = None
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def put(self, frame: bytes, *, intact: bool = True) -> None:
        self.buffered += len(frame)
        self.unread += len(frame)
        if self.stalled_at is None:
            self.frames.append(_Transit(*self._passage(HEADER + len(frame)), frame, intact))
        self.changed.set()

    def finish(self, error: type[LinkError], reason: str) -> None:
        self.end = self.end or (self._passage(0)[1], error, reason)
        self.changed.set()

    @cached_property
    def _jitter(self) -> random.Random:
        return random.Random(self.seed)

    def _passage(self, size: int) -> tuple[float, float]:
        """Return when the first and the last of `size` bytes arrive."""
        profile, start = self.profile(), max(self.free_at, self.sender.now())
        self.free_at = max(start + 8 * size / profile.bandwidth, self.sender.uplink.carry(size, start))
        delay = profile.round_trip / 2 + (self._jitter.uniform(0, profile.jitter) if profile.jitter else 0)
        return start + delay, self.free_at + delay


class SimulatedLink(MeshLink):
    """One end of a simulated connection. Outside a simulation it looks for deadlocks itself, in `waits`."""

    room = BUFFER

    def __init__(
        self, network: "SimulatedNetwork", outgoing: _Pipe, incoming: _Pipe, waits: Waits | None
    ) -> None:
        self._network, self._outgoing, self._incoming, self._waits = network, outgoing, incoming, waits
        self.host, self.peer = outgoing.sender, incoming.sender

    async def send(self, frame: bytes) -> None:
        pipe = self._outgoing
        while pipe.buffered > pipe.room and not pipe.end:
            await self._until(
                pipe, lambda: bool(pipe.reads or pipe.end) or pipe.buffered <= pipe.room, "stopped reading"
            )
            if pipe.reads:
                moment, size = pipe.reads.popleft()
                pipe.buffered -= size
                # Frames in transit take no room, so that the buffer never limits a long, fast link.
                self.host.reach(moment - pipe.profile().round_trip / 2 - pipe.profile().jitter)
        if pipe.end:
            raise pipe.end[1](pipe.end[2])
        held, pipe.held = pipe.held, None
        if fault := self._network.fault_due(self.host.name):
            self._strike(fault, frame)
        else:
            pipe.put(frame, intact=held is None)
        if held is not None:
            pipe.put(held, intact=False)

    async def receive(self, limit: int) -> bytes:
        pipe = self._incoming
        await self._until(pipe, self._has_news, "was silent")
        if pipe.end and not pipe.frames:
            moment, error, reason = pipe.end
            self.host.reach(moment)
            raise error(reason)
        first_bit, last_bit, frame, intact = pipe.frames.popleft()
        self.host.reach(max(last_bit, self.host.downlink.carry(HEADER + len(frame), first_bit)))
        pipe.unread -= len(frame)
        pipe.reads.append((self.host.now(), len(frame)))
        pipe.changed.set()
        if self._network.authenticated and not intact:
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
        return pipe.end[0] if pipe.end else None

    async def ready(self, limit: int) -> None:
        await self._until(self._incoming, self._has_news, "was silent")

    def make_room(self, size: int) -> None:
        self.room = self._incoming.room = size
        self._incoming.changed.set()

    def is_full(self) -> bool:
        pipe = self._incoming
        return pipe.unread > pipe.room and not pipe.end and pipe.stalled_at is None

    @property
    def open(self) -> bool:
        """Whether neither end has hung up."""
        return not self._outgoing.end

    def _has_news(self) -> bool:
        pipe = self._incoming
        return bool(pipe.frames or (pipe.end and pipe.stalled_at is None))

    def _finish(self, error: type[LinkError], reason: str) -> None:
        for pipe in (self._outgoing, self._incoming):
            pipe.finish(error, reason)

    def _strike(self, fault: Fault, frame: bytes) -> None:
        pipe = self._outgoing
        match fault.kind:
            case "drop":
                self._finish(LinkError, "the connection broke")
                raise LinkError("the connection broke")
            case "stall":
                pipe.stalled_at = self.host.now()
                pipe.put(frame)
            case "corrupt":
                damaged, (byte, bit) = bytearray(frame), divmod(int(8 * len(frame) * fault.position), 8)
                damaged[byte] ^= 1 << bit
                pipe.put(bytes(damaged), intact=False)
            case "duplicate":
                pipe.put(frame)
                pipe.put(frame, intact=False)
            case "reorder":
                pipe.held = frame

    async def _until(self, pipe: _Pipe, ready: Callable[[], bool], complaint: str) -> None:
        """Wait until `ready()`, or time out at once if that could never be."""
        waits = {} if self._waits is None else self._waits
        waits[self.host.name] = self.peer.name, ready
        try:
            while not ready():
                if pipe.stalled_at is not None:
                    self.host.reach(self.host.clock + TIMEOUT)
                    raise LinkError(f"the {self.peer.name} {complaint} for {TIMEOUT:g} s")
                if circle := _circle(waits, self.host.name):
                    self.host.reach(self.host.clock + TIMEOUT)
                    raise Deadlock(describe_deadlock(circle))
                pipe.changed.clear()
                await pipe.changed.wait()
        finally:
            waits.pop(self.host.name, None)


def _circle(waits: Waits, start: str) -> dict[str, str]:
    """Return who waits for whom, if `start` waits for a party that in the end waits for it."""
    circle, name = {}, start
    while name in waits and name not in circle and not waits[name][1]():
        circle[name] = f"waits for the {waits[name][0]}"
        name = waits[name][0]
    return circle if name == start else {}


class SimulatedNetwork(Network):
    """A network on a virtual clock, which carries one run at a time.

    Every link has `profile`, which may be changed, but for those in `links`. A pair in `links` sets both
    directions, unless the reverse pair is there too. `parties` gives the bandwidth that all of a party's
    links share, each way: one for every party, or some by name. Without `compute`, work takes no time, so
    that a run's seconds repeat exactly. An `authenticated` link breaks at a frame that is altered or out
    of turn, as TLS does; any other hands it to the protocol.
    """

    def __init__(
        self,
        profile: Profile | str = "lan",
        *,
        links: Mapping[tuple[str, str], Profile | str] | None = None,
        parties: Mapping[str, float | str] | float | str = math.inf,
        compute: bool = True,
        faults: Iterable[Fault] = (),
        authenticated: bool = True,
        seed: int = 0,
    ) -> None:
        self.profile, self.authenticated, self._seed = Profile.parse(profile), authenticated, seed
        given = {ends: Profile.parse(setting) for ends, setting in (links or {}).items()}
        self._profiles = {(b, a): setting for (a, b), setting in given.items()} | given
        by_name, usual = (parties, math.inf) if isinstance(parties, Mapping) else ({}, parties)
        self._bandwidths = {name: parse_bandwidth(setting) for name, setting in by_name.items()}
        self._usual_bandwidth = parse_bandwidth(usual)
        self._host_type = SimulatedHost if compute else _InstantHost
        self.faults = list(faults)
        """Those that have yet to strike."""
        self._waits: Waits = {}
        self._sent: Counter[str] = Counter()
        self._hosts: dict[str, SimulatedHost] = {}
        self._links: dict[frozenset[str], SimulatedLink] = {}
        self._processors: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return a network whose links all have the profile that `text` describes."""
        return cls(text)

    def host(self, name: str) -> SimulatedHost:
        if name not in self._hosts:
            bandwidth = self._bandwidths.get(name, self._usual_bandwidth)
            self._hosts[name] = self._host_type(name, self._processors, bandwidth)
        return self._hosts[name]

    async def connect(self, first: str, second: str) -> tuple[MeshLink, MeshLink]:
        ends = self._ends(first, second, self._waits)
        opened = max(host.clock for host in self._hosts.values())
        if self.authenticated:
            round_trips = [self._profile(*pair).round_trip for pair in ((first, second), (second, first))]
            opened += OPENING_ROUND_TRIPS * sum(round_trips) / 2
        for host in self._hosts.values():
            host.reach(opened)
        return ends

    async def join(self, first: str, second: str) -> tuple[MeshLink, MeshLink]:
        return self._ends(first, second, None)

    def fault_due(self, sender: str) -> Fault | None:
        """Count one more message from the sender, and return the fault that strikes it, if any."""
        self._sent[sender] += 1
        for fault in self.faults:
            if (fault.sender, fault.message) == (sender, self._sent[sender]):
                self.faults.remove(fault)
                return fault
        return None

    def _ends(self, first: str, second: str, waits: Waits | None) -> tuple[MeshLink, MeshLink]:
        pair = frozenset((first, second))
        if pair in self._links and self._links[pair].open:
            raise UsageError(
                f"the {first} and the {second} are already joined; give each run its own network"
            )
        there, back = self._pipe(first, second), self._pipe(second, first)
        self._links[pair] = SimulatedLink(self, there, back, waits)
        return self._links[pair], SimulatedLink(self, back, there, waits)

    def _pipe(self, sender: str, receiver: str) -> _Pipe:
        return _Pipe(
            self.host(sender), partial(self._profile, sender, receiver), f"{self._seed}/{sender}/{receiver}"
        )

    def _profile(self, sender: str, receiver: str) -> Profile:
        return self._profiles.get((sender, receiver), self.profile)

"""One party's links to many peers, each opened when it is first used."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..errors import DeadpanError, UsageError
from .host import Host
from .link import MeshLink

READ_AHEAD = 1 << 28
"""A party that cannot go on takes in up to this many unread bytes from each peer, so that the peer can."""


class Arrival(NamedTuple):
    """When a frame or a failure came, and from whom."""

    time: float
    peer: str


class Mesh(ABC):
    """One party's links to all of its peers.

    It numbers each frame with its round, which is one more than the latest round that it has received.
    """

    def __init__(self, name: str, everyone: Iterable[str], host: Host, *, exposed: bool) -> None:
        self.name, self.host, self.exposed = name, host, exposed
        self.peers = dict.fromkeys(other for other in everyone if other != name).keys()
        self.links: dict[str, MeshLink] = {}
        """The links that are open."""
        self._round = 0
        self._watches: dict[str, asyncio.Task[None]] = {}
        """The tasks that wait for a peer's next frame without reading it."""
        self._watch_ended = asyncio.Event()

    async def link(self, peer: str) -> MeshLink:
        """Return the link to a peer, opening it if need be."""
        if peer not in self.links:
            if peer not in self.peers:
                raise UsageError(f"the {self.name} has no link to {peer!r}")
            await self._open(peer)
        return self.links[peer]

    async def send(self, peer: str, frame: bytes) -> int:
        """Send a frame, and return its round."""
        await self._send(peer, await self.link(peer), frame, self._round + 1)
        return self._round + 1

    async def receive(self, peer: str, limit: int) -> tuple[bytes, int]:
        """Return the peer's next frame, and its round."""
        if watch := self._watches.pop(peer, None):
            if watch.done():
                watch.result()
            else:
                watch.cancel()
                await asyncio.wait([watch])
        frame, round_number = await self._receive(peer, await self.link(peer), limit)
        self._round = max(self._round, round_number)
        return frame, round_number

    async def first(self, peers: Sequence[str], limit: int, until: float, *, ordered: bool) -> str | None:
        """Return a peer whose frame or failure has come, or None if the host's clock reaches `until` first.

        If `ordered`, it is the peer whose frame came earliest.
        """
        while not (found := self._earliest(peers, ordered=ordered)):
            for peer in peers:
                if peer not in self._watches:
                    self._watches[peer] = asyncio.create_task(self._watch(peer, limit))
            self._watch_ended.clear()
            try:
                async with asyncio.timeout(None if until == math.inf else until - self.host.now()):
                    await self._watch_ended.wait()
            except TimeoutError:
                found = self._earliest(peers, ordered=ordered)
                break
        return found.peer if found else None

    async def close(self, *, linger: bool) -> None:
        """Hang up on everyone. With `linger`, wait until the peers have read what was sent."""
        for watch in self._watches.values():
            watch.cancel()
        for watch in self._watches.values():
            with suppress(asyncio.CancelledError, DeadpanError):
                await watch
        self._watches.clear()
        links = list(self.links.values())
        if linger:
            for link in links:
                link.linger()
        if self.exposed:
            await asyncio.gather(*(link.close() for link in links))
        else:
            for link in links:
                await link.close()

    def _earliest(self, peers: Sequence[str], *, ordered: bool, by: float = math.inf) -> Arrival | None:
        """Return the earliest arrival from the peers up to the time `by`, or any one unless `ordered`."""
        found = None
        for peer in peers:
            time = self._arrival_time(peer)
            if time is not None and time <= by:
                if not ordered:
                    return Arrival(time, peer)
                if found is None or time < found.time:
                    found = Arrival(time, peer)
        return found

    def _arrival_time(self, peer: str) -> float | None:
        time = self.links[peer].arrival() if peer in self.links else None
        if time is None and peer in self._watches and self._watches[peer].done():
            return self.host.now()  # The link failed, or could not be opened.
        return time

    async def _watch(self, peer: str, limit: int) -> None:
        try:
            await (await self.link(peer)).ready(limit)
        finally:
            self._watch_ended.set()

    @abstractmethod
    async def _open(self, peer: str) -> None:
        """Put the link to the peer in `links`."""

    @abstractmethod
    async def _send(self, peer: str, link: MeshLink, frame: bytes, round_number: int) -> None:
        """Send the frame, and let the peer know its round."""

    @abstractmethod
    async def _receive(self, peer: str, link: MeshLink, limit: int) -> tuple[bytes, int]:
        """Return the link's next frame, and its round."""

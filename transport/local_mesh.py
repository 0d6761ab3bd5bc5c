"""The meshes of parties that share one process, and so can tell when none of them can move."""

import asyncio
import math
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..errors import MAX_NAMED, Deadlock, listed
from . import mesh
from .link import MeshLink, Network
from .mesh import Mesh

T = TypeVar("T")

DEADLOCK_SECONDS = 60.0
"""The time that a wait which can never end takes on a virtual clock."""
RECHECK_SECONDS = 0.02


@dataclass
class _Wait:
    peers: Sequence[str]
    is_stuck: Callable[[], bool]
    """Whether it will last until another party does something, or until its deadline."""
    end: Callable[[], float] = lambda: math.inf
    """When it ends if no other party does anything."""
    sending: bool = False
    timer: asyncio.Timeout | None = None
    """Expiring this interrupts the wait."""
    deadlock: str = ""
    """The description of the deadlock, if that is why the wait was interrupted."""

    def __str__(self) -> str:
        if self.sending:
            return f"waits to send to {listed(self.peers)}, who stopped reading"
        return f"waits for {listed(self.peers, 'or')}"


class MeshGroup:
    """The parties of one simulation. Whenever all of them wait, it decides who goes on."""

    def __init__(self, names: Iterable[str], network: Network) -> None:
        self.network = network
        self.present = dict.fromkeys(names)
        """The parties that have not left, in order."""
        self.meshes = {name: LocalMesh(name, self) for name in self.present}
        self.rounds: dict[tuple[str, str], deque[int]] = defaultdict(deque)
        """The rounds of the frames on their way, by sender and receiver."""
        self._waits: dict[str, _Wait] = {}
        self._opening = asyncio.Lock()
        self._recheck: asyncio.TimerHandle | None = None

    async def join(self, first: str, second: str) -> None:
        """Open the link between two parties, unless one of them already has."""
        async with self._opening:
            if second not in self.meshes[first].links:
                near, far = await self.network.join(first, second)
                self.meshes[first].links[second], self.meshes[second].links[first] = near, far
                if second not in self.present:
                    await far.close()

    def leave(self, name: str) -> None:
        """Note that a party will send nothing more."""
        self.present.pop(name, None)
        asyncio.get_running_loop().call_soon(self._check_progress)

    async def watch(self, name: str, wait: _Wait, event: Coroutine[Any, Any, T]) -> T | None:
        """Await the event. Return None if the wait's end comes first, and raise `Deadlock` if it has none."""
        if name not in self.present:
            return await event
        try:
            async with asyncio.timeout(None) as wait.timer:
                self._waits[name] = wait
                self._check_progress()
                return await event
        except TimeoutError:
            if not wait.deadlock:
                return None
            host = self.meshes[name].host
            host.reach(host.now() + DEADLOCK_SECONDS)
            raise Deadlock(wait.deadlock) from None
        finally:
            self._waits.pop(name, None)

    def _check_progress(self) -> None:
        """If every party is stuck, let them read ahead or else end the wait that would end first."""
        if not self._waits or len(self._waits) < len(self.present):
            return
        if all(wait.is_stuck() for wait in self._waits.values()) and not self._allow_reading_ahead():
            self._end_earliest_wait()
        elif not self._recheck:
            # A socket may fill up, and so leave its party stuck, with nobody told of it.
            self._recheck = asyncio.get_running_loop().call_later(RECHECK_SECONDS, self._check_again)

    def _check_again(self) -> None:
        self._recheck = None
        self._check_progress()

    def _allow_reading_ahead(self) -> bool:
        """Enlarge the buffers that senders are waiting for, and say whether there were any to enlarge."""
        full = [self.meshes[wait.peers[0]].links[name] for name, wait in self._waits.items() if wait.sending]
        small = [link for link in full if link.capacity < mesh.READ_AHEAD]
        for link in small:
            link.set_capacity(mesh.READ_AHEAD)
        return bool(small)

    def _end_earliest_wait(self) -> None:
        ends = {name: wait.end() for name, wait in self._waits.items()}
        earliest = min(ends.values())
        deadlock = ""
        if earliest == math.inf:
            deadlock = describe_deadlock({name: str(wait) for name, wait in self._waits.items()})
        for name, end in ends.items():
            # On a real clock, a deadline passes by itself.
            if end == earliest and (deadlock or self.meshes[name].host.virtual):
                wait = self._waits.pop(name)
                assert wait.timer
                wait.deadlock = deadlock
                wait.timer.reschedule(0)


class LocalMesh(Mesh):
    """One party's links within a `MeshGroup`."""

    def __init__(self, name: str, group: MeshGroup) -> None:
        network = group.network
        super().__init__(name, group.present, network.host(name), exposed=network.exposed)
        self._group = group

    async def first(self, peers: Sequence[str], limit: int, until: float, *, ordered: bool) -> str | None:
        for peer in peers:
            if peer not in self.links:
                await self.link(peer)
        by = max(until, self.host.now()) if self.host.own_clock else math.inf
        # A party whose clock is behind may yet send something that arrives earlier than what is there.
        may_be_overtaken = ordered and self.host.own_clock
        if not may_be_overtaken and (found := self._earliest(peers, ordered=ordered, by=by)):
            return found.peer
        if not self.host.virtual:
            wait = _Wait(peers, is_stuck=lambda: all(map(self._is_silent, peers)), end=lambda: until)
            event = super().first(peers, limit, until, ordered=ordered)
            return await self._group.watch(self.name, wait, event)

        def end() -> float:
            if not (found := self._earliest(peers, ordered=ordered, by=by)):
                return until
            return found.time if may_be_overtaken else -math.inf

        # On a virtual clock only the group ends this wait, once no other party can go on.
        for_ever = asyncio.Event().wait()
        await self._group.watch(self.name, _Wait(peers, is_stuck=lambda: True, end=end), for_ever)
        if found := self._earliest(peers, ordered=ordered, by=by):
            return found.peer
        self.host.reach(until)
        return None

    async def close(self, *, linger: bool) -> None:
        self._group.leave(self.name)
        await super().close(linger=linger)

    def _is_silent(self, peer: str) -> bool:
        # A peer that has left is about to hang up, which ends any wait for it.
        return peer in self._group.present and self.links[peer].is_quiet()

    async def _open(self, peer: str) -> None:
        await self._group.join(self.name, peer)

    async def _send(self, peer: str, link: MeshLink, frame: bytes, round_number: int) -> None:
        self._group.rounds[self.name, peer].append(round_number)
        far_end = self._group.meshes[peer].links[self.name]
        if self.exposed or far_end.is_full():
            wait = _Wait([peer], lambda: far_end.is_full() and peer in self._group.present, sending=True)
            await self._group.watch(self.name, wait, link.send(frame))
        else:
            await link.send(frame)

    async def _receive(self, peer: str, link: MeshLink, limit: int) -> tuple[bytes, int]:
        if link.is_quiet():
            wait = _Wait([peer], is_stuck=lambda: self._is_silent(peer))
            frame = await self._group.watch(self.name, wait, link.receive(limit))
            assert frame is not None
        else:
            frame = await link.receive(limit)
        rounds = self._group.rounds[peer, self.name]
        return frame, rounds.popleft() if rounds else 0


def describe_deadlock(waits: dict[str, str]) -> str:
    """Say who waits for whom, given what each party waits for."""
    clauses = [f"the {name} {wait}" for name, wait in waits.items()]
    shown = 2 * MAX_NAMED
    if len(clauses) > shown:
        clauses = [*clauses[:shown], f"and {len(clauses) - shown} more parties wait"]
    return f"deadlock: {'; '.join(clauses)}"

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
"""What a wait that can never end takes on a virtual clock."""
SECOND_LOOK_SECONDS = 0.02


@dataclass
class _Wait:
    peers: Sequence[str]
    is_stuck: Callable[[], bool]
    """Whether it will last until another party does something, or until its deadline."""
    end: Callable[[], float] = lambda: math.inf
    """When it ends if no other party does anything."""
    sending: bool = False
    alarm: asyncio.Timeout | None = None
    deadlock: str = ""

    def __str__(self) -> str:
        if self.sending:
            return f"waits to send to {listed(self.peers)}, who stopped reading"
        return f"waits for {listed(self.peers, 'or')}"


class Gathering:
    """The parties of one simulation. Whenever all of them wait, it decides who goes on."""

    def __init__(self, names: Iterable[str], network: Network) -> None:
        self.network, self.present = network, dict.fromkeys(names)
        self.meshes = {name: LocalMesh(name, self) for name in self.present}
        self.rounds: dict[tuple[str, str], deque[int]] = defaultdict(deque)
        """The rounds of the frames on their way, by sender and receiver."""
        self._waits: dict[str, _Wait] = {}
        self._opening = asyncio.Lock()
        self._second_look: asyncio.TimerHandle | None = None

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
        asyncio.get_running_loop().call_soon(self._look)

    async def watch(self, name: str, wait: _Wait, event: Coroutine[Any, Any, T]) -> T | None:
        """Await the event. Return None if the wait's end comes first, and raise `Deadlock` if it has none."""
        if name not in self.present:
            return await event
        try:
            async with asyncio.timeout(None) as wait.alarm:
                self._waits[name] = wait
                self._look()
                return await event
        except TimeoutError:
            if not wait.deadlock:
                return None
            host = self.meshes[name].host
            host.reach(host.now() + DEADLOCK_SECONDS)
            raise Deadlock(wait.deadlock) from None
        finally:
            self._waits.pop(name, None)

    def _look(self) -> None:
        if not self._waits or len(self._waits) < len(self.present):
            return
        if all(wait.is_stuck() for wait in self._waits.values()) and not self._make_room():
            self._end_earliest()
        elif not self._second_look:
            # A socket may fill up, and so leave its party stuck, with nobody told of it.
            self._second_look = asyncio.get_running_loop().call_later(SECOND_LOOK_SECONDS, self._look_again)

    def _look_again(self) -> None:
        self._second_look = None
        self._look()

    def _make_room(self) -> bool:
        """Let the parties read ahead of those who wait to send to them. Say whether that was any help."""
        full = [self.meshes[wait.peers[0]].links[name] for name, wait in self._waits.items() if wait.sending]
        narrow = [link for link in full if link.room < mesh.READ_AHEAD]
        for link in narrow:
            link.make_room(mesh.READ_AHEAD)
        return bool(narrow)

    def _end_earliest(self) -> None:
        ends = {name: wait.end() for name, wait in self._waits.items()}
        earliest = min(ends.values())
        deadlock = (
            describe_deadlock({name: str(self._waits[name]) for name in ends}) if earliest == math.inf else ""
        )
        for name, end in ends.items():
            # On a real clock, a deadline passes by itself.
            if end == earliest and (deadlock or self.meshes[name].host.virtual):
                wait = self._waits.pop(name)
                assert wait.alarm
                wait.deadlock = deadlock
                wait.alarm.reschedule(0)


class LocalMesh(Mesh):
    """One party's links within a `Gathering`."""

    def __init__(self, name: str, gathering: Gathering) -> None:
        network = gathering.network
        super().__init__(name, gathering.present, network.host(name), exposed=network.exposed)
        self._gathering = gathering

    async def first(self, peers: Sequence[str], limit: int, until: float, *, ordered: bool) -> str | None:
        for peer in peers:
            if peer not in self.links:
                await self.link(peer)
        by = max(until, self.host.now()) if self.host.own_clock else math.inf
        # A party whose clock is behind may yet send something that arrives earlier than what is there.
        if not (ordered and self.host.own_clock) and (found := self._earliest(peers, ordered=ordered, by=by)):
            return found[1]
        if not self.host.virtual:
            wait = _Wait(peers, lambda: all(map(self._is_silent, peers)), lambda: until)
            event = super().first(peers, limit, until, ordered=ordered)
            return await self._gathering.watch(self.name, wait, event)

        def end() -> float:
            if not (found := self._earliest(peers, ordered=ordered, by=by)):
                return until
            return found[0] if ordered and self.host.own_clock else -math.inf

        await self._gathering.watch(self.name, _Wait(peers, lambda: True, end), asyncio.Event().wait())
        if found := self._earliest(peers, ordered=ordered, by=by):
            return found[1]
        self.host.reach(until)
        return None

    async def close(self, *, patiently: bool) -> None:
        self._gathering.leave(self.name)
        await super().close(patiently=patiently)

    def _is_silent(self, peer: str) -> bool:
        """A peer that has left is about to hang up, which ends any wait for it."""
        return peer in self._gathering.present and self.links[peer].is_quiet()

    async def _open(self, peer: str) -> None:
        await self._gathering.join(self.name, peer)

    async def _send(self, peer: str, link: MeshLink, frame: bytes, round_number: int) -> None:
        self._gathering.rounds[self.name, peer].append(round_number)
        far_end = self._gathering.meshes[peer].links[self.name]
        if self.exposed or far_end.is_full():
            wait = _Wait([peer], lambda: far_end.is_full() and peer in self._gathering.present, sending=True)
            await self._gathering.watch(self.name, wait, link.send(frame))
        else:
            await link.send(frame)

    async def _receive(self, peer: str, link: MeshLink, limit: int) -> tuple[bytes, int]:
        if link.is_quiet():
            frame = await self._gathering.watch(
                self.name, _Wait([peer], lambda: self._is_silent(peer)), link.receive(limit)
            )
            assert frame is not None
        else:
            frame = await link.receive(limit)
        rounds = self._gathering.rounds[peer, self.name]
        return frame, rounds.popleft() if rounds else 0


def describe_deadlock(waits: dict[str, str]) -> str:
    """Say who waits for whom, given what each party waits for."""
    clauses = [f"the {name} {wait}" for name, wait in waits.items()]
    if len(clauses) > 2 * MAX_NAMED:
        clauses[2 * MAX_NAMED :] = [f"and {len(clauses) - 2 * MAX_NAMED} more parties wait"]
    return f"deadlock: {'; '.join(clauses)}"

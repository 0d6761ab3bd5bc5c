"""The driver: runs any party's machines over any links."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, TypeVar

from ..errors import DeadpanError, LinkError, PeerError, UsageError
from ..protocol.core.machine import Done, Frame, Machine
from ..protocol.core.messages import OVERHEAD, Refusal, decode, encode
from ..protocol.core.party import Party, Receive, Steps
from ..protocol.crypto.entropy import Entropy
from ..transport.host import Host
from ..transport.link import Link
from .events import Given, Received, Sent, Sink, Started
from .meter import Meter, Tapped

T = TypeVar("T")

PARTING_SECONDS = 1.0
BRIEF_SECONDS = 0.015


class Actor:
    """A party with a link to each peer. A failed or cancelled run closes the links for good."""

    def __init__(
        self,
        name: str,
        links: Mapping[str, Link],
        *,
        entropy: Entropy | None = None,
        host: Host | None = None,
        sinks: Iterable[Sink] = (),
    ) -> None:
        entropy, exposed = entropy or Entropy(), any(link.exposed for link in links.values())
        if exposed and entropy.seeded:
            raise UsageError("seeded randomness is for simulations, and is refused over TCP")
        self.links, self.host, self.sinks = links, host or Host(), list(sinks)
        self.closed = False
        self._brief: dict[object, list[bool]] = {}
        self._meter = Meter(name, self.host)
        self.party = Party(name, Tapped(entropy, self._meter, count()), self._meter, exposed=exposed)
        self._meter.add(Started, "", 0.0, self._meter.origin, entropy.seeded)

    async def run(self, steps: Steps[T]) -> T:
        if self.closed:
            raise LinkError("the connection was closed")
        machine, step = Machine(self.party, steps), self._stepper(steps)
        try:
            action = await step(machine.advance)
            while not isinstance(action, Done):
                if isinstance(action, Frame):
                    await self._send(action)
                    action = await step(machine.advance)
                else:
                    frame = await self._receive(action)
                    action = await step(partial(machine.feed, action.peer, frame))
            return action.result
        except PeerError as error:
            await self.close(str(error))
            raise
        except BaseException:
            await self.close()
            raise

    def given(self, name: str, value: Any) -> None:
        self._meter.add(Given, "", self._meter.now(), name, value)
        self._report()

    async def idle_until(self, event: asyncio.Event) -> None:
        """Precompute for the next query in the meantime."""
        await self.host.wait(event.wait(), self._chore)

    async def close(self, refusal: str | None = None) -> None:
        """`refusal` tells the peers why."""
        closed, self.closed = self.closed, True
        for peer, link in self.links.items():
            if refusal and not closed:
                frame = encode(Refusal(refusal[:200]))
                with suppress(LinkError, TimeoutError):
                    await asyncio.wait_for(link.send(frame), PARTING_SECONDS)
                    self._record(Sent, peer, Refusal.__name__, frame)
            await link.close()

    async def _send(self, frame: Frame) -> None:
        link = self._link(frame.peer)
        try:
            await link.send(frame.data)
        except LinkError:
            # A peer that hung up may have said why first.
            parting = b""
            with suppress(DeadpanError, TimeoutError):
                parting = await asyncio.wait_for(link.receive(OVERHEAD), PARTING_SECONDS)
            if parting:
                decode(parting, frame.kind, frame.peer)
            raise
        self._record(Sent, frame.peer, frame.kind.__name__, frame.data)

    async def _receive(self, expected: Receive) -> bytes:
        frame = await self.host.wait(self._link(expected.peer).receive(expected.limit), self._chore)
        self._record(Received, expected.peer, expected.kind.__name__, frame)
        return frame

    def _stepper(self, steps: Steps[Any]) -> Callable[[Callable[[], Any]], Awaitable[Any]]:
        """A step that was brief when this code last ran will be again, as sizes depend on no secret.

        That fails where a step may have to make up for a stock that is slow to refill.
        """
        code, steady = getattr(steps, "gi_code", None), all(stock.brief for stock in self.party.stocks)
        last_time = iter(self._brief.get(code, []) if steady else [])
        self._brief[code] = this_time = []

        async def step(work: Callable[[], T]) -> T:
            result = await self._compute(work, next(last_time, False))
            this_time.append(self._meter.latest < BRIEF_SECONDS)
            return result

        return step

    async def _compute(self, work: Callable[[], T], brief: bool, state: str | None = None) -> T:
        measured = partial(self._meter.measure, work, state or "/".join(self.party.path))
        result = await self.host.compute(measured, brief=brief)
        self._report()
        return result

    def _chore(self) -> Callable[[], Awaitable[None]] | None:
        stock = min((s for s in self.party.stocks if s.shortfall), key=lambda s: s.refills, default=None)
        return stock and partial(self._compute, stock.refill, stock.brief, "precompute")

    def _link(self, peer: str) -> Link:
        if peer not in self.links:
            raise UsageError(f"the {self.party.name} has no link to {peer!r}")
        return self.links[peer]

    def _record(self, event: type[Sent | Received], peer: str, kind: str, frame: bytes) -> None:
        state = "/".join(self.party.path)
        self._meter.add(event, state, self._meter.now(), peer, kind, frame)
        self._report()

    def _report(self) -> None:
        events, self._meter.events = self._meter.events, []
        for event in events:
            for sink in self.sinks:
                sink(event)

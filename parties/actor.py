"""A party on an event loop: it runs its machines over links, and reports what they do."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, TypeVar

from ..errors import Deadlock, DeadpanError, LinkError, PeerFailure, UsageError
from ..protocol.core.actions import Receive, ReceiveAny
from ..protocol.core.machine import Machine, Outgoing
from ..protocol.core.messages import MAX_REASON, OVERHEAD, Refusal, decode, encode, is_built_in
from ..protocol.core.party import Party, Role, Steps
from ..protocol.core.runner import Port, drive, refusal_for
from ..protocol.crypto.entropy import Entropy
from ..transport.host import Host
from ..transport.link import FrameTooLarge, Link
from ..transport.mesh import Mesh
from .events import Failed, Given, Received, Sent, Sink, Started
from .forecast import Forecast
from .meter import Meter, ReportingEntropy

T = TypeVar("T")

REFUSAL_SECONDS = 1.0
"""How long a party that is hanging up waits to send a refusal, or to read one."""


class Actor(Port):
    """A party with an open link to each peer. A failed or cancelled run closes the links for good."""

    def __init__(
        self,
        name: str,
        links: Mapping[str, Link],
        *,
        entropy: Entropy | None = None,
        host: Host | None = None,
        sinks: Iterable[Sink] = (),
        exposed: bool = False,
    ) -> None:
        entropy = entropy or Entropy()
        exposed = exposed or any(link.exposed for link in links.values())
        if exposed and entropy.seeded:
            raise UsageError("seeded randomness is for simulations, and is refused over TCP")
        self.links, self.host, self.sinks = links, host or Host(), list(sinks)
        self.closed = False
        self._send_failure: tuple[PeerFailure, Outgoing] | None = None
        """The last failure to send, and the frame that was not sent."""
        self._forecast = Forecast()
        self._pools_are_quick = True
        self._meter = Meter(name, self.host)
        entropy = ReportingEntropy(entropy, self._meter, streams=count())
        self.party = Party(name, entropy, self._meter, exposed=exposed)
        self._meter.add(Started, "", 0.0, self._meter.origin, entropy.seeded)

    async def run(self, steps: Steps[T]) -> T:
        """Run the steps to their end, and return their result."""
        if self.closed:
            raise LinkError("the connection was closed")
        self._forecast.start_run()
        # Any step may have to make up for a pool that is slow to refill.
        self._pools_are_quick = all(pool.brief for pool in self.party.pools)
        try:
            return await drive(Machine(self.party, steps), self)
        except BaseException as error:
            try:
                if refusal := await self._refusal_behind(error):
                    raise refusal from None
            finally:
                await self._hang_up(partial(refusal_for, error=error))
            raise

    def report_input(self, name: str, value: Any) -> None:
        """Report one of the party's own inputs, which a replay of its view will need."""
        self._meter.add(Given, "", self._meter.now(), name, value)
        self._report()

    async def idle_until(self, event: asyncio.Event) -> None:
        """Precompute for the next query until the event is set."""
        await self.host.wait(event.wait(), self._idle_work)

    async def close(self, refusal: str | None = None) -> None:
        """Hang up. The text of `refusal`, if any, goes to every peer first."""
        await self._hang_up(lambda _: Refusal(refusal[:MAX_REASON]) if refusal else None)

    async def step(self, work: Callable[[], T]) -> T:
        brief = self._forecast.is_brief() and self._pools_are_quick
        result = await self._compute(work, brief, "/".join(self.party.path))
        self._forecast.took(self._meter.latest)
        return result

    async def send(self, frame: Outgoing) -> None:
        try:
            round_number = await self._send(frame.peer, frame.data)
        except Deadlock:
            raise
        except PeerFailure as failure:
            self._send_failure = self._blamed(failure, frame.peer), frame
            raise
        self._record(Sent, frame.peer, frame.kind.__name__, frame.data, round_number)

    async def receive(self, request: Receive | ReceiveAny) -> tuple[str, bytes]:
        peer = request.peer if isinstance(request, Receive) else await self._first(request)
        try:
            frame, round_number = await self.host.wait(self._receive(peer, request.limit), self._idle_work)
        except Deadlock:
            raise
        except FrameTooLarge as error:
            advice = "" if is_built_in(request.kind) else f"; receive {request.kind.__name__} with a `size`"
            raise self._blamed(FrameTooLarge(f"{error}{advice}", tell=peer), peer) from None
        except PeerFailure as failure:
            self._blamed(failure, peer)
            raise
        self._record(Received, peer, request.kind.__name__, frame, round_number)
        return peer, frame

    def failed(self, failure: PeerFailure) -> None:
        state, kind = "/".join(self.party.path), type(failure).__name__
        self._meter.add(Failed, state, self._meter.now(), failure.peer, kind, str(failure)[:MAX_REASON])
        self._report()

    async def _send(self, peer: str, frame: bytes) -> int:
        """Send a frame, and return its round, or 0 if the links do not number them."""
        await self._link(peer).send(frame)
        return 0

    async def _receive(self, peer: str, limit: int) -> tuple[bytes, int]:
        return await self._link(peer).receive(limit), 0

    async def _first(self, request: ReceiveAny) -> str:
        raise UsageError("`timeout`, `gather` and `receive_any` need `simulate` or `deadpan run`")

    async def _close_links(self) -> None:
        for link in self.links.values():
            await link.close()

    def _blamed(self, failure: PeerFailure, peer: str) -> PeerFailure:
        """Mark the failure as the peer's, and return it."""
        failure.peer = peer
        return failure

    def _link(self, peer: str) -> Link:
        if peer not in self.links:
            raise UsageError(f"the {self.party.name} has no link to {peer!r}")
        return self.links[peer]

    async def _refusal_behind(self, error: BaseException) -> PeerFailure | None:
        """If the error is a failed send, return the refusal that the peer sent before it hung up, if any."""
        if self._send_failure is None:
            return None
        failure, unsent = self._send_failure
        if error is not failure:
            return None
        try:
            async with asyncio.timeout(REFUSAL_SECONDS):
                last_frame, _ = await self._receive(unsent.peer, OVERHEAD)
        except (DeadpanError, TimeoutError):
            return None
        try:
            decode(last_frame, unsent.kind, unsent.peer)
        except PeerFailure as refusal:
            refusal.peer = unsent.peer
            return refusal
        return None

    async def _hang_up(self, refusal_to: Callable[[str], Refusal | None]) -> None:
        was_open, self.closed = not self.closed, True
        try:
            if was_open:
                for peer in list(self.links):
                    if refusal := refusal_to(peer):
                        await self._send_refusal(peer, refusal)
        finally:
            await self._close_links()

    async def _send_refusal(self, peer: str, refusal: Refusal) -> None:
        frame = encode(refusal)
        with suppress(LinkError, TimeoutError):
            round_number = await asyncio.wait_for(self._send(peer, frame), REFUSAL_SECONDS)
            self._record(Sent, peer, Refusal.__name__, frame, round_number)

    async def _compute(self, work: Callable[[], T], brief: bool, state: str) -> T:
        result = await self.host.compute(partial(self._meter.measure, work, state), brief=brief)
        self._report()
        return result

    def _idle_work(self) -> Callable[[], Awaitable[None]] | None:
        """Return a refill of one of the party's pools of randomness, or None if all are full."""
        if not (low := [pool for pool in self.party.pools if pool.shortfall]):
            return None
        pool = min(low, key=lambda pool: pool.refills)
        return partial(self._compute, pool.refill, pool.brief, "precompute")

    def _record(
        self, event: type[Sent | Received], peer: str, kind: str, frame: bytes, round_number: int
    ) -> None:
        state = "/".join(self.party.path)
        size_class = len(frame).bit_length()
        self._forecast.follow((state, event, kind, size_class))
        self._meter.add(event, state, self._meter.now(), peer, kind, frame, round_number)
        self._report()

    def _report(self) -> None:
        events, self._meter.events = self._meter.events, []
        for event in events:
            for sink in self.sinks:
                sink(event)


class MeshActor(Actor):
    """A party among many, which plays one role and then hangs up."""

    def __init__(self, mesh: Mesh, *, entropy: Entropy | None = None, sinks: Iterable[Sink] = ()) -> None:
        super().__init__(
            mesh.name, mesh.links, entropy=entropy, host=mesh.host, sinks=sinks, exposed=mesh.exposed
        )
        self._mesh, self._succeeded = mesh, False
        self.party.peers = tuple(mesh.peers)
        # A wrong guess would hold up a real peer's heartbeats, but in one process costs only parallelism.
        self._forecast.trusts_loops = not mesh.exposed
        self.report_input("peers", self.party.peers)

    async def play(self, role: Role) -> Any:
        """Run the role and return its result. Then hang up, so that no peer waits for ever for more."""
        try:
            result = await self.run(role(self.party))
            self._succeeded = True
            return result
        finally:
            await self.close()

    async def _send(self, peer: str, frame: bytes) -> int:
        return await self._mesh.send(peer, frame)

    async def _receive(self, peer: str, limit: int) -> tuple[bytes, int]:
        return await self._mesh.receive(peer, limit)

    async def _first(self, request: ReceiveAny) -> str:
        until = request.deadline.end(self.host.now())
        arrival = self._mesh.first(request.peers, request.limit, until, ordered=request.ordered)
        if (peer := await self.host.wait(arrival, self._idle_work)) is None:
            raise request.timed_out()
        return peer

    async def _close_links(self) -> None:
        await self._mesh.close(linger=self._succeeded)

    def _blamed(self, failure: PeerFailure, peer: str) -> PeerFailure:
        if failure.peer is None:
            failure.args = (f"the {self.party.name}'s link to the {peer}: {failure}",)
        return super()._blamed(failure, peer)

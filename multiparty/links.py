"""One party's links to the others in its roster, over TLS 1.3 with both ends authenticated."""

import asyncio
import socket
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ..errors import LinkError, PeerError, PeerFailure
from ..protocol.core.messages import OVERHEAD, Refusal, decode, encode
from ..transport import mesh, tcp, tls
from ..transport.host import Host
from ..transport.link import MeshLink
from ..transport.mesh import Mesh
from ..transport.tcp import TcpLink
from .identity import PartyIdentity
from .introduction import MAX_BYTES, Chosen, Introduction
from .roster import Roster

ROUND_BYTES = 4
"""The size of the round number that follows each frame."""
MAX_ROUND = 1 << 31
"""A peer's claim is cut to this, so that later rounds fit in their bytes too."""
LEAST_TRY_SECONDS = 2.0
"""A party dials for at least this long, however late it is."""
RETRY_SECONDS = 0.25
STALL_SECONDS = 0.05
"""A party that has waited this long starts to read ahead."""
STRANGER_SECONDS = 2.0
"""How long a caller who is not in the roster has to introduce itself."""
MAX_CALLERS = 1024


class RosterMesh(Mesh):
    """One party's links to the others in a roster.

    Whichever end first needs a link dials, and keeps trying until `wait` seconds after its own start.
    """

    def __init__(
        self, name: str, roster: Roster, identity: PartyIdentity, protocol: str, wait: float
    ) -> None:
        super().__init__(name, roster.parties, Host(), exposed=True)
        fingerprints = {party: member.fingerprint for party, member in roster.parties.items()}
        self._roster = roster
        self._introduction = Introduction.of(name, protocol, fingerprints)
        self._peers_by_fingerprint = {fingerprints[peer]: peer for peer in self.peers}
        self._dialling, self._listening = identity.dialling_context(), identity.listening_context()
        self._loop = asyncio.get_running_loop()
        self._wait, self._late_at = wait, self._loop.time() + wait
        self._outcomes = {peer: asyncio.Future[PeerFailure | None]() for peer in self.peers}
        """For each peer: None once the link is open, or why it cannot be."""
        self._dialled: set[str] = set()
        self._impostors: set[str] = set()
        """Peers whose name a caller has used with a certificate that is not in the roster."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._server: asyncio.Server | None = None
        self._capacity = tcp.BUFFER

    async def listen(self, listener: socket.socket) -> None:
        """Start to answer the peers who dial this socket."""

        def new_link() -> TcpLink:
            link = TcpLink()
            link.on_connection = lambda: self._start(self._answer(link))
            return link

        self._server = await self._loop.create_server(
            new_link, sock=listener, ssl=self._listening, backlog=MAX_CALLERS
        )

    async def first(self, peers: Sequence[str], limit: int, until: float, *, ordered: bool) -> str | None:
        with self._reading_ahead():
            return await super().first(peers, limit + ROUND_BYTES, until, ordered=ordered)

    async def close(self, *, linger: bool) -> None:
        outcomes = [outcome.result() for outcome in self._outcomes.values() if outcome.done()]
        if not linger and any(isinstance(outcome, PeerError) for outcome in outcomes):
            # The other end may be between two tries, and should hear of the disagreement too.
            await asyncio.sleep(4 * RETRY_SECONDS)
        if self._server:
            self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._outcomes.clear()
        await super().close(linger=linger)

    async def _open(self, peer: str) -> None:
        outcome = self._outcomes[peer]
        if peer not in self._dialled:
            self._dialled.add(peer)
            self._start(self._dial_until_late(peer))
        with self._reading_ahead():
            if failure := await asyncio.shield(outcome):
                raise failure

    async def _send(self, peer: str, link: MeshLink, frame: bytes, round_number: int) -> None:
        with self._reading_ahead():
            await link.send(frame + round_number.to_bytes(ROUND_BYTES))

    async def _receive(self, peer: str, link: MeshLink, limit: int) -> tuple[bytes, int]:
        with self._reading_ahead():
            frame = await link.receive(limit + ROUND_BYTES)
        round_number = int.from_bytes(frame[-ROUND_BYTES:])
        return frame[:-ROUND_BYTES], min(round_number, MAX_ROUND)

    @contextmanager
    def _reading_ahead(self) -> Iterator[None]:
        """If the block stalls, take in more from every peer, since they may all be waiting to send."""
        timer = self._loop.call_later(STALL_SECONDS, self._set_capacity, mesh.READ_AHEAD)
        try:
            yield
        finally:
            timer.cancel()
            self._set_capacity(tcp.BUFFER)

    def _set_capacity(self, size: int) -> None:
        if size != self._capacity:
            self._capacity = size
            for link in self.links.values():
                link.set_capacity(size)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _dial_until_late(self, peer: str) -> None:
        outcome = self._outcomes[peer]
        late_at = max(self._late_at, self._loop.time() + LEAST_TRY_SECONDS)
        while not outcome.done():
            try:
                await self._dial(peer, late_at)
            except PeerError as error:
                self._fail(peer, error)
            except (LinkError, TimeoutError) as error:
                await asyncio.wait([outcome], timeout=RETRY_SECONDS)
                if self._loop.time() >= late_at:
                    self._fail(peer, self._absence(peer, error))

    async def _dial(self, peer: str, late_at: float) -> None:
        address, member = self._roster.endpoint(peer), self._roster.parties[peer]
        async with asyncio.timeout_at(max(late_at, self._loop.time() + LEAST_TRY_SECONDS)) as timer:

            def connected() -> None:
                # A peer that is there may be slow to answer, for example while it loads a model.
                if not timer.expired():
                    timer.reschedule(self._loop.time() + tcp.TIMEOUT)

            try:
                link = await tls.dial(*address, self._dialling, pin="", connected=connected)
            except PeerError as error:
                raise PeerError(f"the {peer} is not at its address in the roster: {error}") from None
            with self._unless_chosen(link):
                if tls.peer_fingerprint(link) != member.fingerprint:
                    raise PeerError(f"the certificate at {member.address} is not the {peer}'s in the roster")
                await link.send(encode(self._introduction))
                theirs = decode(await link.receive(MAX_BYTES), Introduction, peer)
                await self._agree(peer, link, theirs)

    async def _answer(self, link: TcpLink) -> None:
        """Answer a call. A failure ends that call alone, so that a stranger cannot stop the run."""
        peer = self._peers_by_fingerprint.get(tls.peer_fingerprint(link) or "")
        with suppress(PeerFailure, TimeoutError), self._unless_chosen(link):
            async with asyncio.timeout(tcp.TIMEOUT if peer else STRANGER_SECONDS):
                theirs = decode(await link.receive(MAX_BYTES), Introduction)
                if peer is None:
                    await self._refuse_stranger(link, theirs.name)
                    return
                await link.send(encode(self._introduction))
                try:
                    await self._agree(peer, link, theirs)
                except PeerError as error:
                    self._fail(peer, error)
                    await link.close()

    async def _refuse_stranger(self, link: TcpLink, claimed_name: str) -> None:
        if claimed_name in self.peers:
            self._impostors.add(claimed_name)
        await link.send(encode(Refusal(f"its roster has no such certificate for the {claimed_name:.64}")))
        await link.close()

    async def _agree(self, peer: str, link: TcpLink, theirs: Introduction) -> None:
        """Check the peer's introduction, and make this connection the link unless there is one already."""
        self._introduction.check(theirs, peer)
        if self.name > peer:
            decode(await link.receive(OVERHEAD), Chosen, peer)
        if (outcome := self._outcomes.get(peer)) and not outcome.done():
            link.set_capacity(self._capacity)
            self.links[peer] = link
            outcome.set_result(None)
            if self.name < peer:
                await link.send(encode(Chosen()))

    @contextmanager
    def _unless_chosen(self, link: TcpLink) -> Iterator[None]:
        """Drop the connection after the block, unless it has become a link."""
        try:
            yield
        finally:
            if link not in self.links.values():
                link.abort()

    def _fail(self, peer: str, failure: PeerFailure) -> None:
        failure.peer = peer
        if (outcome := self._outcomes.get(peer)) and not outcome.done():
            outcome.set_result(failure)

    def _absence(self, peer: str, error: Exception) -> LinkError:
        """Return the error for a peer that could not be reached in time."""
        if peer in self._impostors:
            return LinkError(f"the {peer} called with a certificate that is not the one in the roster")
        cause = str(error) or f"no answer from {self._roster.parties[peer].address}"
        within = f" within {self._wait:g} s" if self._wait else ""
        return LinkError(f"the {peer} did not come{within}, or has left: {cause}")

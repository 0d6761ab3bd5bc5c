"""Takes accepted sockets through TLS, admission and their queries."""

import asyncio
import socket
import time
import traceback
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import count

from rich.filesize import decimal

from ...errors import AccessDenied, CheatDetected, LinkClosed, LinkError, PeerError, UsageError
from ...protocol.conversation import Hello
from ...protocol.core.messages import encode
from ...protocol.suite import Suite
from ...transport import tcp, tls
from ..events import Sink
from ..server import Gate, Server
from . import admission, memory, tokens
from .identity import Identity
from .limits import Limits
from .origin import Network, origin
from .reports import Answered, Asked, Entered, Left, Outcome, Reporter, Verdict
from .sharing import Processor

MAX_STRANGERS = 256
"""Connections that a worker holds before their admission."""
SECOND_LOOK_SECONDS = 0.1
WATCH_SECONDS = 1.0
"""How often a query that is held back looks whether its client is still there."""
BATCHES_IN_BUDGET = 8
"""A batch is kept to this fraction of the memory budget, so that several clients' can run at once."""

Recorder = Callable[[], AbstractContextManager[Sink]]


@dataclass(frozen=True, repr=False)
class Settings:
    """What a worker needs besides the model."""

    identity: Identity
    limits: Limits
    memory_bytes: int
    client_ca: bytes | None
    proxies: Sequence[Network]
    recorder: Recorder | None


class Worker:
    """Holds the connections of one process."""

    def __init__(self, settings: Settings, server: Server, report: Reporter) -> None:
        self.settings, self.server, self.report = settings, server, report
        self.context = settings.identity.context(settings.client_ca)
        self.processor = Processor(settings.limits.connections)
        self._connections: dict[ServedConnection, asyncio.Task[None]] = {}
        self._numbers = count()

    def take(self, sock: socket.socket) -> None:
        """Begin to serve an accepted socket."""
        strangers = [other for other in self._connections if not other.admitted and not other.dismissal]
        if len(strangers) >= MAX_STRANGERS:
            # Refusing the newcomer instead would let a crowd of silent strangers lock everyone out.
            crowd = Counter(other.record.origin for other in strangers)
            max(strangers, key=lambda other: crowd[other.record.origin]).dismiss("too many handshakes")
        connection = ServedConnection(self, next(self._numbers))
        self._connections[connection] = asyncio.create_task(connection.run(sock))
        self._connections[connection].add_done_callback(lambda _: self._connections.pop(connection))

    def swap(self, server: Server) -> None:
        """Serve another model. Each open connection ends between two queries, and its client dials again."""
        self.server = server
        for connection in self._connections:
            connection.retire()

    async def drain(self) -> None:
        """End every connection, but first give the queries under way time to finish."""
        for connection in self._connections:
            connection.dismiss("the server is stopping")
        try:
            if self._connections:
                await asyncio.wait(self._connections.values(), timeout=self.settings.limits.drain_seconds)
        finally:
            for connection, task in self._connections.items():
                connection.link.parting = 0
                task.cancel()
            await asyncio.gather(*self._connections.values(), return_exceptions=True)
            self.processor.threads.shutdown(wait=False)


class ServedConnection(Gate):
    """One client's connection, from its first packet to the report that it has left."""

    def __init__(self, worker: Worker, number: int) -> None:
        self.record, self.admitted, self.dismissal = Left(number), False, ""
        self.link = tcp.TcpLink(max(worker.settings.limits.idle_seconds, 2 * tcp.HEARTBEAT_SECONDS))
        self._worker, self._settings, self._number = worker, worker.settings, number
        self._timer: asyncio.Timeout | None = None
        self._suite, self._memory_each, self._most_at_once = "", 0, 1
        self._server: Server | None = None
        self._query_promised = False

    async def run(self, sock: socket.socket) -> None:
        """Serve the client. A failure ends this connection alone, and is reported."""
        record, settings = self.record, self._settings
        try:
            await self._admit(sock)
            recording = settings.recorder() if settings.recorder else nullcontext()
            with recording as sink, self._worker.processor.share(record.origin) as host:
                self._server, sinks = self._worker.server, [] if sink is None else [sink]
                await self._server.serve(self.link, host=host, sinks=sinks, gate=self)
        except asyncio.CancelledError:
            record.outcome, record.reason = "broken", "the server stopped before the query ended"
            raise
        except Exception as error:
            record.outcome, record.reason = _outcome(error, self.admitted)
        finally:
            record.bytes_sent, record.bytes_received = self.link.bytes_sent, self.link.bytes_received
            if self.link.transport:
                self.link.abort()
            else:
                sock.close()
            await self._worker.report(record)

    def dismiss(self, reason: str) -> None:
        """End the connection when it is next between queries, or now if it is."""
        # On a slow link, the last answer may still be on its way.
        self.dismissal, self.link.parting = reason, self._settings.limits.drain_seconds
        if self._timer and not self._timer.expired():
            self._timer.reschedule(0)

    def retire(self) -> None:
        """Dismiss the connection if it is idle and its model has been replaced.

        One that was made for a query gets that query first, or quick swaps could starve its client.
        """
        if self._server not in (None, self._worker.server) and self._timer and not self._query_promised:
            self.dismiss("the model has changed")

    def greeted(self, suite: Suite, hello: Hello) -> int:
        assert self._server
        budget = self._settings.memory_bytes
        self._suite, self._query_promised = suite.name, hello.asking
        self._memory_each = max(1, suite.estimate(self._server.plan.spec, key_bits=hello.key_bits).memory)
        if self._memory_each > budget:
            raise PeerError(
                f"a query under {suite.name} needs {decimal(self._memory_each)},"
                f" which is over the server's memory budget",
                tell="client",
            )
        self._most_at_once = max(1, budget // BATCHES_IN_BUDGET // self._memory_each)
        return self._most_at_once

    @asynccontextmanager
    async def idle(self) -> AsyncIterator[None]:
        async with self._within(self._settings.limits.idle_seconds, LinkClosed, "no query"):
            self.retire()
            if self.dismissal:
                raise LinkClosed(self.dismissal)
            yield
        self._query_promised = False

    @asynccontextmanager
    async def query(self, count: int) -> AsyncIterator[None]:
        if count > self._most_at_once:
            raise PeerError(f"it has memory for {self._most_at_once:,} inputs at once, not {count:,}")
        verdict = await self._unless_client_leaves(Asked(self._number, count, count * self._memory_each))
        if verdict.denied:
            # The client dials again, and is told at its admission.
            raise TokenRevoked("its token has been revoked")
        _obey(verdict)
        start = time.perf_counter()
        yield
        seconds = time.perf_counter() - start
        await self._worker.report(Answered(self._number, self._suite, count, seconds, memory.resident()))

    async def _unless_client_leaves(self, asked: Asked) -> Verdict:
        verdict = asyncio.ensure_future(self._worker.report(asked))
        try:
            while not (await asyncio.wait([verdict], timeout=WATCH_SECONDS))[0]:
                if self.link.ended:
                    raise LinkError("the client left while its query was waiting")
            return verdict.result()
        finally:
            verdict.cancel()

    async def _admit(self, sock: socket.socket) -> None:
        record, settings, link = self.record, self._settings, self.link
        sock.setblocking(False)
        try:
            async with self._within(settings.limits.handshake_seconds, PeerError, "no token"):
                record.origin = await origin(sock, settings.proxies)
                await tls.accept(sock, self._worker.context, link)
                token = await admission.receive_token(link)
            if settings.client_ca:
                if not (fingerprint := tls.peer_fingerprint(link)):
                    raise AccessDenied("a client certificate is required")
                record.origin = f"certificate {fingerprint[:32]}"
            entered = Entered(self._number, record.origin, tokens.digest(token))
            verdict = await self._worker.report(entered)
            if verdict.refusal and not verdict.denied:
                # The client's last connection may have closed a moment ago, unknown to the ledger.
                await asyncio.sleep(SECOND_LOOK_SECONDS)
                verdict = await self._worker.report(entered)
            _obey(verdict)
        except PeerError as error:
            if not self.dismissal:
                with suppress(LinkError):
                    await link.send(admission.refusal(error))
                await link.close()
            raise
        self.admitted = True
        await link.send(encode(admission.Admitted()))

    @asynccontextmanager
    async def _within(self, seconds: float, failure: type[Exception], lack: str) -> AsyncIterator[None]:
        """Raise `failure` if the block takes too long, or if the connection is dismissed during it."""
        try:
            async with asyncio.timeout(0 if self.dismissal else seconds) as self._timer:
                yield
        except TimeoutError:
            raise failure(self.dismissal or f"{lack} within {seconds:g} s") from None
        finally:
            self._timer = None


class TokenRevoked(LinkClosed):
    """The server hangs up, because the token with which the client came in is gone."""


def _obey(verdict: Verdict) -> None:
    if verdict.refusal:
        raise (AccessDenied if verdict.denied else PeerError)(verdict.refusal)


def _outcome(error: Exception, admitted: bool) -> tuple[Outcome, str]:
    if isinstance(error, CheatDetected):
        return "cheated", str(error)
    if isinstance(error, PeerError | TokenRevoked):
        return "refused", str(error)
    if isinstance(error, LinkError):
        return "broken" if admitted else "abandoned", str(error)
    if isinstance(error, UsageError):
        return "failed", str(error)
    # A library's message might quote a secret, so a bug is logged by its type and place alone.
    place = traceback.extract_tb(error.__traceback__)[-1]
    return "failed", f"{type(error).__name__} at {place.filename}:{place.lineno}"

"""Takes one accepted socket through TLS, admission and its queries."""

import asyncio
import socket
import ssl
import time
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Protocol

from rich.filesize import decimal

from ....errors import AccessDenied, CheatDetected, LinkClosed, LinkError, PeerError, UsageError
from ....protocol.conversation import Hello
from ....protocol.core.messages import encode
from ....protocol.suite import Suite
from ....transport import tcp, tls
from ...server import Gate, Server
from ..access import admission, tokens
from ..access.origin import origin
from ..accounting import memory
from ..accounting.needs import Needs
from ..accounting.reports import Answered, Asked, Entered, Left, Outcome, Reporter, Verdict
from .scheduler import Scheduler
from .settings import Settings

SECOND_LOOK_SECONDS = 0.1
"""How long a client over a limit on connections waits before the ledger is asked once more."""
WATCH_SECONDS = 1.0
"""How often a query that is held back looks whether its client is still there."""
BATCHES_IN_BUDGET = 8
"""Batches are kept so small that this many fit in the memory budget, for several clients to run at once."""


class Owner(Protocol):
    """What a connection uses of the worker that holds it."""

    settings: Settings
    server: Server
    """The server of the current model, which a swap replaces."""
    report: Reporter
    context: ssl.SSLContext
    scheduler: Scheduler


class ServedConnection(Gate):
    """One client's connection, from its first packet to the report that it has left."""

    def __init__(self, worker: Owner, number: int) -> None:
        self.record = Left(number)
        """The last report, which is filled in as the connection goes on."""
        self.admitted = False
        self.dismissal = ""
        """Why the server is ending the connection, once it has decided to."""
        self.link = tcp.TcpLink(max(worker.settings.limits.idle_seconds, 2 * tcp.HEARTBEAT_SECONDS))
        self._worker, self._settings, self._number = worker, worker.settings, number
        self._timer: asyncio.Timeout | None = None
        """The time limit on the handshake or the wait for a query. There is none during a query."""
        self._suite = ""
        self._needs: Needs | None = None
        self._most_at_once = 1
        self._server: Server | None = None
        self._query_promised = False
        """Whether the client connected for a query that it has not yet begun."""

    async def run(self, sock: socket.socket) -> None:
        """Serve the client. A failure ends this connection alone, and is reported."""
        record, settings = self.record, self._settings
        try:
            await self._admit(sock)
            recording = settings.recorder() if settings.recorder else nullcontext()
            with recording as sink, self._worker.scheduler.share(record.origin) as host:
                self._server = self._worker.server
                sinks = [] if sink is None else [sink]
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
        self.link.close_timeout = self._settings.limits.drain_seconds
        self.dismissal = reason
        if self._timer and not self._timer.expired():
            self._timer.reschedule(0)

    def retire_if_outdated(self) -> None:
        """Dismiss the connection if it is idle and its model has been replaced.

        One that was made for a query gets that query first, or quick swaps could starve its client.
        """
        outdated = self._server is not None and self._server is not self._worker.server
        idle = self._timer is not None
        if outdated and idle and not self._query_promised:
            self.dismiss("the model has changed")

    def greeted(self, suite: Suite, hello: Hello) -> int:
        assert self._server
        budget = self._settings.memory_bytes
        self._suite, self._query_promised = suite.name, hello.asking
        self._needs = needs = Needs.of(suite, self._server.plan.spec, hello.key_bits)
        if needs.first_input > budget:
            raise PeerError(
                f"a query under {suite.name} needs {decimal(needs.first_input)},"
                f" which is over the server's memory budget",
                tell="client",
            )
        self._most_at_once = needs.inputs_within(budget // BATCHES_IN_BUDGET)
        return self._most_at_once

    @asynccontextmanager
    async def idle(self) -> AsyncIterator[None]:
        async with self._time_limit(self._settings.limits.idle_seconds, LinkClosed, "no query"):
            self.retire_if_outdated()
            if self.dismissal:
                raise LinkClosed(self.dismissal)
            yield
        self._query_promised = False

    @asynccontextmanager
    async def query(self, count: int) -> AsyncIterator[None]:
        if count > self._most_at_once:
            raise PeerError(f"it has memory for {self._most_at_once:,} inputs at once, not {count:,}")
        assert self._needs
        asked = Asked(self._number, count, self._needs.query(count), self._needs.connection)
        verdict = await self._ask_ledger(asked)
        if verdict.denied:
            # The client dials again, and is told at its admission.
            raise TokenRevoked("its token has been revoked")
        _raise_if_refused(verdict)
        start = time.perf_counter()
        yield
        seconds = time.perf_counter() - start
        await self._worker.report(Answered(self._number, self._suite, count, seconds, memory.resident()))

    async def _ask_ledger(self, asked: Asked) -> Verdict:
        """Wait for the verdict on a query, unless the client leaves first."""
        verdict = asyncio.ensure_future(self._worker.report(asked))
        try:
            while True:
                await asyncio.wait([verdict], timeout=WATCH_SECONDS)
                if verdict.done():
                    return verdict.result()
                if self.link.ended:
                    raise LinkError("the client left while its query was waiting")
        finally:
            verdict.cancel()

    async def _admit(self, sock: socket.socket) -> None:
        """Take the socket through TLS and the token, and tell the client whether it is admitted."""
        record, settings, link = self.record, self._settings, self.link
        sock.setblocking(False)
        try:
            async with self._time_limit(settings.limits.handshake_seconds, PeerError, "no token"):
                record.origin = await origin(sock, settings.proxies)
                await tls.accept(sock, self._worker.context, link)
                token = await admission.receive_token(link)
            await self._check_in(token)
        except PeerError as error:
            if not self.dismissal:
                with suppress(LinkError):
                    await link.send(admission.refusal(error))
                await link.close()
            raise
        self.admitted = True
        await link.send(encode(admission.Admitted()))

    async def _check_in(self, token: bytes) -> None:
        """Raise `PeerError` unless the client has any certificate that it needs, and the ledger admits it."""
        if self._settings.client_ca:
            if not (fingerprint := tls.peer_fingerprint(self.link)):
                raise AccessDenied("a client certificate is required")
            self.record.origin = f"certificate {fingerprint[:32]}"
        entered = Entered(self._number, self.record.origin, tokens.digest(token))
        verdict = await self._worker.report(entered)
        if verdict.refusal and not verdict.denied:
            # The client's last connection may have closed a moment ago, unknown to the ledger.
            await asyncio.sleep(SECOND_LOOK_SECONDS)
            verdict = await self._worker.report(entered)
        _raise_if_refused(verdict)

    @asynccontextmanager
    async def _time_limit(
        self, seconds: float, failure: type[Exception], missing: str
    ) -> AsyncIterator[None]:
        """Raise `failure` if the block takes too long, or if the connection is dismissed during it."""
        try:
            async with asyncio.timeout(0 if self.dismissal else seconds) as self._timer:
                yield
        except TimeoutError:
            raise failure(self.dismissal or f"{missing} within {seconds:g} s") from None
        finally:
            self._timer = None


class TokenRevoked(LinkClosed):
    """The server hangs up, because the token with which the client came in is gone."""


def _raise_if_refused(verdict: Verdict) -> None:
    if verdict.denied:
        raise AccessDenied(verdict.refusal)
    if verdict.refusal:
        raise PeerError(verdict.refusal)


def _outcome(error: Exception, admitted: bool) -> tuple[Outcome, str]:
    """Return how a connection that failed with this error is counted, and the reason for the log."""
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

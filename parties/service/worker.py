"""Takes accepted sockets through TLS, admission and their queries."""

import asyncio
import socket
import time
import traceback
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass

from ...errors import LinkClosed, LinkError, PeerError, UsageError
from ...protocol.core.messages import Refusal, encode
from ...transport import tcp, tls
from ..events import Sink
from ..server import Gate, Server
from . import admission
from .identity import Identity
from .limits import Limits
from .origin import Network, origin
from .reports import Answered, Asked, Entered, Left, Outcome, Report, Reporter
from .sharing import Processor

MAX_STRANGERS = 256
"""Connections that a worker holds before their admission."""
SECOND_LOOK_SECONDS = 0.1

Recorder = Callable[[], AbstractContextManager[Sink]]


@dataclass(frozen=True, repr=False)
class Settings:
    server: Server
    identity: Identity
    limits: Limits
    client_ca: bytes | None
    proxies: Sequence[Network]
    recorder: Recorder | None


class Worker:
    def __init__(self, settings: Settings, report: Reporter) -> None:
        self.settings, self.report = settings, report
        self.context = settings.identity.context(settings.client_ca)
        self._visits: dict[Visit, asyncio.Task[None]] = {}
        self.processor = Processor(settings.limits.connections)

    def take(self, sock: socket.socket) -> None:
        strangers = [visit for visit in self._visits if not visit.record.admitted and not visit.dismissal]
        if len(strangers) >= MAX_STRANGERS:
            # Refusing the newcomer instead would let a crowd of silent strangers lock everyone out.
            crowd = Counter(visit.record.client for visit in strangers)
            max(strangers, key=lambda visit: crowd[visit.record.client]).dismiss("too many handshakes")
        visit = Visit(self)
        self._visits[visit] = asyncio.create_task(visit.run(sock))
        self._visits[visit].add_done_callback(lambda _: self._visits.pop(visit))

    async def drain(self) -> None:
        """Queries under way may finish."""
        for visit in self._visits:
            visit.dismiss("the server is stopping")
        try:
            if self._visits:
                await asyncio.wait(self._visits.values(), timeout=self.settings.limits.drain_seconds)
        finally:
            for visit, task in self._visits.items():
                visit.link.parting = 0
                task.cancel()
            await asyncio.gather(*self._visits.values(), return_exceptions=True)
            self.processor.threads.shutdown(wait=False)


class Visit(Gate):
    """One connection."""

    def __init__(self, worker: Worker) -> None:
        self.record, self.dismissal = Left("unknown"), ""
        self._worker, self._settings = worker, worker.settings
        self.link = tcp.TcpLink(max(worker.settings.limits.idle_seconds, 2 * tcp.PULSE_SECONDS))
        self._timer: asyncio.Timeout | None = None

    async def run(self, sock: socket.socket) -> None:
        record, settings = self.record, self._settings
        try:
            await self._admit(sock)
            recording = settings.recorder() if settings.recorder else nullcontext()
            with recording as sink, self._worker.processor.share(record.client) as host:
                sinks = [] if sink is None else [sink]
                await settings.server.serve(self.link, host=host, sinks=sinks, gate=self)
        except asyncio.CancelledError:
            record.outcome, record.reason = "broken", "the server stopped before the query ended"
            raise
        except Exception as error:
            record.outcome, record.reason = _outcome(error, record.admitted)
        finally:
            record.bytes_sent, record.bytes_received = self.link.bytes_sent, self.link.bytes_received
            self.link.abort() if self.link.transport else sock.close()
            await self._worker.report(record)

    def dismiss(self, reason: str) -> None:
        """Ends the connection when it is next between queries, or now if it is."""
        # On a slow link, the last answer may still be on its way.
        self.dismissal, self.link.parting = reason, self._settings.limits.drain_seconds
        if self._timer and not self._timer.expired():
            self._timer.reschedule(0)

    def idle(self) -> AbstractAsyncContextManager[None]:
        return self._within(self._settings.limits.idle_seconds, LinkClosed, "no query")

    @asynccontextmanager
    async def query(self, suite: str) -> AsyncIterator[None]:
        await self._permit(Asked(self.record.client))
        start = time.perf_counter()
        yield
        await self._worker.report(Answered(suite, time.perf_counter() - start))

    async def _admit(self, sock: socket.socket) -> None:
        record, settings, link = self.record, self._settings, self.link
        sock.setblocking(False)
        try:
            async with self._within(settings.limits.handshake_seconds, PeerError, "no token"):
                record.client = await origin(sock, settings.proxies)
                await tls.accept(sock, self._worker.context, link)
                await admission.check(link, settings.identity.token)
            if settings.client_ca:
                if not (fingerprint := tls.peer_fingerprint(link)):
                    raise PeerError("a client certificate is required")
                record.client = f"certificate {fingerprint[:32]}"
            try:
                await self._permit(Entered(record.client))
            except PeerError:
                # The client's last connection may have closed a moment ago, unknown to the ledger.
                await asyncio.sleep(SECOND_LOOK_SECONDS)
                await self._permit(Entered(record.client))
        except PeerError as error:
            if not self.dismissal:
                with suppress(LinkError):
                    await link.send(encode(Refusal(str(error))))
                await link.close()
            raise
        record.admitted = True
        await link.send(encode(admission.Admitted()))

    async def _permit(self, request: Report) -> None:
        verdict = await self._worker.report(request)
        if verdict.refusal:
            raise PeerError(verdict.refusal)
        if verdict.wait:
            await asyncio.sleep(verdict.wait)

    @asynccontextmanager
    async def _within(self, seconds: float, failure: type[Exception], lack: str) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(0 if self.dismissal else seconds) as self._timer:
                yield
        except TimeoutError:
            raise failure(self.dismissal or f"{lack} within {seconds:g} s") from None
        finally:
            self._timer = None


def _outcome(error: Exception, admitted: bool) -> tuple[Outcome, str]:
    if isinstance(error, PeerError):
        return "refused", str(error)
    if isinstance(error, LinkError):
        return "broken" if admitted else "abandoned", str(error)
    if isinstance(error, UsageError):
        return "failed", str(error)
    # A library's message might quote a secret, so a bug is logged by its type and place alone.
    place = traceback.extract_tb(error.__traceback__)[-1]
    return "failed", f"{type(error).__name__} at {place.filename}:{place.lineno}"

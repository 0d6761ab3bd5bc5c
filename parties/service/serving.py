"""A server on the network: TLS 1.3 always, and only for clients that hold one of its tokens."""

import asyncio
import ipaddress
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory

import psutil
from rich.filesize import decimal

from ...errors import DeadpanError, UsageError
from ...protocol.plan.plan import Plan
from ...protocol.suite import Suite, find_suite
from ...recognition.model import Model
from ...storage import PathLike, read_bytes
from ...transport.tls import explain
from ..server import DEFAULT_SUITES, Server
from .address import Address, endpoint, parse_endpoint
from .identity import MAX_PEM_BYTES, Identity
from .ledger import Ledger
from .limits import Limits
from .origin import Network
from .pool import InProcess, Pool
from .tokens import Tokens, digest
from .worker import Recorder, Settings

LOOPBACK = "127.0.0.1"
BACKLOG = 1024

log = logging.getLogger("deadpan.service")


class Service:
    """A running server, as `serve` gives it. `host` and `port` say where it listens."""

    def __init__(
        self,
        address: Address,
        place: tuple[str, int],
        http_url: str | None,
        suites: list[Suite],
        pool: Pool | InProcess,
        ledger: Ledger,
        tokens: Tokens,
    ) -> None:
        self.host, self.port = place
        self.metrics_url = f"{http_url}/metrics" if http_url else None
        self.health_url = f"{http_url}/health" if http_url else None
        self._address, self._suites, self._tokens = address, suites, tokens
        self._pool, self._ledger, self._swapping = pool, ledger, asyncio.Lock()

    @property
    def address(self) -> str:
        """What `connect` takes. It holds the token, so it is a secret."""
        return self._address.reveal()

    async def swap(self, model: Model | Plan | PathLike) -> None:
        """Serve another model, or the one in a file, from the next query on.

        Queries under way finish on the old model, and open clients move by themselves. If the new one
        cannot be loaded or served, this raises `UsageError` and the old one stays.
        """
        async with self._swapping:
            try:
                server = await asyncio.to_thread(_server, model, self._suites, self._ledger.memory.size)
            except UsageError:
                self._ledger.metrics.swaps.labels("failed").inc()
                raise
            await self._pool.swap(server)
            self._ledger.metrics.swaps.labels("done").inc()

    def add_token(self, name: str, *, queries_per_minute: int | None = None) -> str:
        """Make a named token with an allowance of its own, and return the address for its holder."""
        return replace(self._address, token=self._tokens.add(name, queries_per_minute)).reveal()

    def revoke_token(self, name: str) -> None:
        """Refuse a named token from its next query on."""
        self._tokens.revoke(name)


@asynccontextmanager
async def serve(
    model: Model | Plan | PathLike,
    *,
    host: str = LOOPBACK,
    port: int = 0,
    advertise: str | None = None,
    identity: PathLike | None = None,
    tokens: PathLike | None = None,
    cert: PathLike | None = None,
    key: PathLike | None = None,
    client_ca: PathLike | None = None,
    suites: Iterable[Suite | str] = DEFAULT_SUITES,
    limits: Limits | None = None,
    workers: int = 0,
    proxies: Iterable[str] = (),
    metrics: int | str | None = None,
    recorder: Recorder | None = None,
) -> AsyncIterator[Service]:
    """Serve a model, or the one in a file, until the block ends, then let the queries under way finish.

    It offers only `ot` unless `suites` names others, under which a client that cheats can copy the model.
    `workers` is a number of processes; with none, this one does the work. `tokens` is a folder that keeps
    named tokens. `recorder` is called for each admitted connection, and gives a context manager that gives
    a sink. docs/serving.md has the rest.
    """
    if key and not cert:
        raise UsageError(f"the private key {key} needs its certificate")
    if workers < 0:
        raise UsageError("the number of workers cannot be negative")
    if workers and os.name != "posix":
        raise UsageError("worker processes need Linux or macOS; run replicas instead")
    own = Identity.kept_in(identity) if identity else Identity.generate()
    own = own.with_certificate(cert, key) if cert else own
    authority = None if client_ca is None else read_bytes(client_ca, MAX_PEM_BYTES)
    # A bad certificate is named here, and not by each worker as it starts.
    own.context(authority)
    offered = [find_suite(suite) for suite in suites]

    async with AsyncExitStack() as stack:
        named = Tokens(tokens or stack.enter_context(TemporaryDirectory(prefix="deadpan-tokens-")))
        named.create()
        ledger = Ledger(limits or Limits(), digest(own.token), named)
        server = _server(model, offered, ledger.memory.size)
        settings = Settings(own, ledger.limits, ledger.memory.size, authority, _networks(proxies), recorder)
        pool = Pool(settings, server, ledger, workers) if workers else InProcess(settings, server, ledger)
        del model, server  # so that a swap frees them

        listener = stack.enter_context(_listen(host, port))
        bound, port = listener.getsockname()[:2]
        if advertise:
            public = parse_endpoint(advertise, port)
        else:
            public = _own_address() if ipaddress.ip_address(bound).is_unspecified else host, port
        http_url = None
        if metrics is not None:
            place = parse_endpoint(f"{LOOPBACK}:{metrics}" if str(metrics).isdigit() else str(metrics), 0)
            http_url = stack.enter_context(ledger.metrics.published(*place, lambda: pool.healthy))

        stack.push_async_callback(pool.drain)
        await pool.start()
        if unsafe := [suite.name for suite in offered if not suite.resists_cheating]:
            log.warning(
                "a client that cheats can copy the model under %s; offer that only to clients you trust",
                ", ".join(unsafe),
            )
        accepting = asyncio.create_task(_accept(listener, pool))
        try:
            address = Address(*public, own.token, own.fingerprint)
            yield Service(address, (bound, port), http_url, offered, pool, ledger, named)
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])
            listener.close()


def _server(model: Model | Plan | PathLike, suites: list[Suite], memory_bytes: int) -> Server:
    """Return a server for the model, unless no client could query it under any of the suites."""
    server = Server(model if isinstance(model, Model | Plan) else Model.load(model), suites=suites)
    spec, reasons = server.plan.spec, []
    for suite in suites:
        try:
            suite.check(spec)
            suite.check_workload(spec)
        except DeadpanError as error:
            reasons.append(str(error))
            continue
        if (need := suite.estimate(spec).memory) <= memory_bytes:
            return server
        reasons.append(f"a query needs {decimal(need)}, and the memory budget is {decimal(memory_bytes)}")
    raise UsageError(f"cannot serve this model: {reasons[0]}")


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port < 1 << 16:
        raise UsageError(f"{port} is not a port: use 0 to 65535")
    try:
        # IPv4 first, so that `localhost` means the same on every machine.
        family, *_, place = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda a: a[0])
        listener = socket.create_server(place, family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot listen on {endpoint(host, port)}: {explain(error)}") from None
    listener.setblocking(False)
    return listener


async def _accept(listener: socket.socket, pool: Pool | InProcess) -> None:
    while True:
        try:
            sock, _ = await asyncio.get_running_loop().sock_accept(listener)
        except ConnectionError:
            continue
        except OSError as error:
            log.warning("cannot accept a connection: %s", error.strerror)
            await asyncio.sleep(1)
        else:
            await pool.take(sock)
            # With a backlog, neither await above lets anything else run.
            await asyncio.sleep(0)


def _own_address() -> str:
    """Return the first IPv4 address that another machine might reach."""
    up = [name for name, state in psutil.net_if_stats().items() if state.isup]
    for name, entries in psutil.net_if_addrs().items():
        for entry in entries:
            if name in up and entry.family == socket.AF_INET:
                address = ipaddress.ip_address(entry.address)
                if not (address.is_loopback or address.is_link_local):
                    return entry.address
    return LOOPBACK


def _networks(proxies: Iterable[str]) -> list[Network]:
    try:
        return [ipaddress.ip_network(proxy, strict=False) for proxy in proxies]
    except ValueError as error:
        raise UsageError(f"a proxy is an IP address or a network such as 192.0.2.0/24: {error}") from None

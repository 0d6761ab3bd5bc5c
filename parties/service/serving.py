"""A server on the network: TLS 1.3 always, and only for clients that hold its token."""

import asyncio
import ipaddress
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

import psutil

from ...errors import UsageError
from ...protocol.plan.plan import Plan
from ...protocol.suite import SUITES, Suite
from ...recognition.model import Model
from ...storage import PathLike, read_bytes
from ...transport.tls import explain
from ..server import Server
from .address import Address, endpoint, parse_endpoint
from .identity import MAX_PEM_BYTES, Identity
from .ledger import Ledger
from .limits import Limits
from .origin import Network
from .pool import InProcess, Pool
from .worker import Recorder, Settings

LOOPBACK = "127.0.0.1"
BACKLOG = 1024

log = logging.getLogger("deadpan.service")


@dataclass(frozen=True)
class Service:
    address: str = field(repr=False)
    """For `connect`. It holds the token, so it is a secret."""
    host: str
    port: int
    metrics_url: str | None


@asynccontextmanager
async def serve(
    model: Model | Plan,
    *,
    host: str = LOOPBACK,
    port: int = 0,
    advertise: str | None = None,
    identity: PathLike | None = None,
    cert: PathLike | None = None,
    key: PathLike | None = None,
    client_ca: PathLike | None = None,
    suites: Iterable[Suite | str] = tuple(SUITES),
    limits: Limits | None = None,
    workers: int = 0,
    proxies: Iterable[str] = (),
    metrics: int | str | None = None,
    recorder: Recorder | None = None,
) -> AsyncIterator[Service]:
    """Serves until the block ends, then lets queries under way finish.

    `workers` is a number of processes; with none, this one does the work. `recorder` is called for each
    admitted connection, and gives a context manager that gives a sink. docs/serving.md has the rest.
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
    ledger = Ledger(limits or Limits())
    settings = Settings(
        Server(model, suites=suites), own, ledger.limits, authority, _networks(proxies), recorder
    )
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        bound, port = listener.getsockname()[:2]
        if advertise:
            public = parse_endpoint(advertise, port)
        else:
            public = _own_address() if ipaddress.ip_address(bound).is_unspecified else host, port
        url = None
        if metrics is not None:
            place = f"{LOOPBACK}:{metrics}" if str(metrics).isdigit() else str(metrics)
            url = stack.enter_context(ledger.metrics.published(*parse_endpoint(place, 0)))
        pool = Pool(settings, ledger, workers) if workers else InProcess(settings, ledger)
        stack.push_async_callback(pool.drain)
        await pool.start()
        accepting = asyncio.create_task(_accept(listener, pool))
        try:
            yield Service(Address(*public, own.token, own.fingerprint).reveal(), bound, port, url)
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])
            listener.close()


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
    """The first IPv4 address that another machine might reach."""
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

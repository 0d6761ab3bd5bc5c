"""A server on the network: TLS 1.3 always, and only for clients that hold one of its tokens."""

import asyncio
import ipaddress
import logging
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from rich.filesize import decimal

from ...errors import DeadpanError, UsageError
from ...protocol.plan.plan import Plan
from ...protocol.suite import Suite, find_suite
from ...recognition.model import Model, load_model_or_plan
from ...storage import PathLike, read_bytes
from ...transport.endpoints import parse_endpoint
from ..server import DEFAULT_SUITES, Server
from .access.address import Address
from .access.identity import MAX_PEM_BYTES, Identity
from .access.origin import IpNetwork
from .access.tokens import Tokens, digest
from .accounting.ledger import Ledger
from .accounting.needs import largest_connection
from .limits import Limits
from .listening import LOOPBACK, accept_forever, listen, own_address
from .workers.pool import InProcess, Pool
from .workers.settings import Recorder, Settings

log = logging.getLogger("deadpan.service")


class Service:
    """A running server, as `serve` gives it.

    `host` and `port` say where it listens. `metrics_url` and `health_url` are None without `metrics`.
    """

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
        self._pool, self._ledger = pool, ledger
        self._swapping = asyncio.Lock()

    @property
    def address(self) -> str:
        """The address to give to `connect`. It holds the token, so it is a secret."""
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
            self._ledger.new_connection_bytes = await asyncio.to_thread(
                largest_connection, self._suites, server.plan.spec
            )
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
    `workers` is a number of processes; with none, this one does the work.

    It listens on `host` and `port`, where 0 picks a free one. `advertise` is the HOST[:PORT] to put in the
    address, if clients reach it elsewhere, and `proxies` are the IP addresses whose PROXY header it trusts.

    `identity` is a file that keeps its token and certificate from one run to the next, and `tokens` is a
    folder that keeps named tokens. `cert` and `key` are your own certificate and its private key. With
    `client_ca`, a client also needs a certificate from that authority.

    `metrics` is the [HOST:]PORT for /metrics and /health. `recorder` is called for each admitted
    connection, and returns a context manager that gives the sink for its events.
    """
    if key and not cert:
        raise UsageError(f"the private key {key} needs its certificate")
    if workers < 0:
        raise UsageError("the number of workers cannot be negative")
    if workers and os.name != "posix":
        raise UsageError("worker processes need Linux or macOS; run replicas instead")
    own = Identity.kept_in(identity) if identity else Identity.generate()
    if cert:
        own = own.with_certificate(cert, key)
    authority = None if client_ca is None else read_bytes(client_ca, MAX_PEM_BYTES)
    # A bad certificate is named here, and not by each worker as it starts.
    own.context(authority)
    offered = [find_suite(suite) for suite in suites]
    named_tokens = Tokens(tokens or None)
    named_tokens.make_folder()

    ledger = Ledger(limits or Limits(), digest(own.token), named_tokens)
    server = _server(model, offered, ledger.memory.size)
    ledger.new_connection_bytes = largest_connection(offered, server.plan.spec)
    settings = Settings(own, ledger.limits, ledger.memory.size, authority, _networks(proxies), recorder)
    pool = Pool(settings, server, ledger, workers) if workers else InProcess(settings, server, ledger)
    del model, server  # so that a swap frees them

    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        bound_host, port = listener.getsockname()[:2]
        public_host = own_address() if ipaddress.ip_address(bound_host).is_unspecified else host
        public = parse_endpoint(advertise, port) if advertise else (public_host, port)
        address = Address(*public, own.token, own.fingerprint)
        http_url = None
        if metrics is not None:
            pages = ledger.metrics.published(*_metrics_endpoint(metrics), is_healthy=lambda: pool.healthy)
            http_url = stack.enter_context(pages)

        stack.push_async_callback(pool.drain)
        await pool.start()
        _warn_of_unsafe_suites(offered)
        accepting = asyncio.create_task(accept_forever(listener, pool))
        try:
            yield Service(address, (bound_host, port), http_url, offered, pool, ledger, named_tokens)
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])
            listener.close()


def _server(model: Model | Plan | PathLike, suites: list[Suite], memory_bytes: int) -> Server:
    """Return a server for the model, unless no client could query it under any of the suites."""
    server = Server(model if isinstance(model, Model | Plan) else load_model_or_plan(model), suites=suites)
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


def _metrics_endpoint(setting: int | str) -> tuple[str, int]:
    text = str(setting)
    return parse_endpoint(f"{LOOPBACK}:{text}" if text.isdigit() else text, default_port=0)


def _warn_of_unsafe_suites(suites: list[Suite]) -> None:
    if unsafe := [suite.name for suite in suites if not suite.resists_cheating]:
        log.warning(
            "a client that cheats can copy the model under %s; offer that only to clients you trust",
            ", ".join(unsafe),
        )


def _networks(proxies: Iterable[str]) -> list[IpNetwork]:
    try:
        return [ipaddress.ip_network(proxy, strict=False) for proxy in proxies]
    except ValueError as error:
        raise UsageError(f"a proxy is an IP address or a network such as 192.0.2.0/24: {error}") from None

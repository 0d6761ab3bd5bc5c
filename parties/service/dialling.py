"""A client of a server on the network."""

import asyncio
import os
import ssl
from collections.abc import Iterable

from ...errors import AccessDenied, LinkError, UsageError
from ...protocol.core.keys import Keys, check_key_bits
from ...protocol.suite import Suite
from ...storage import PathLike
from ...transport import tls
from ...transport.endpoints import format_endpoint
from ...transport.link import Link
from ...transport.tcp import TIMEOUT, TcpLink, Unreachable
from ..client import Client
from ..events import Sink
from .access import admission
from .access.address import Address

VARIABLE = "DEADPAN_ADDRESS"
HANDSHAKE_SECONDS = 15.0


def connect(
    address: str | None = None,
    *,
    suite: Suite | str | None = None,
    key_bits: int | None = None,
    keys: Keys | None = None,
    sinks: Iterable[Sink] = (),
    cert: PathLike | None = None,
    key: PathLike | None = None,
    ca: PathLike | None = None,
    timeout: float = TIMEOUT,
    retries: int = 4,
) -> Client:
    """Return a client of the server at `address`, or $DEADPAN_ADDRESS. Use it with `with` or `async with`.

    With no `suite` it takes the fastest that the server offers, but prefers `paillier` if it is given
    `keys` or `key_bits`. `cert` and `key` are the client's own certificate, and `ca` is the authority behind
    the server's. `timeout` is the seconds for which the server may be silent; one that computes sends a
    heartbeat every two. A query whose link breaks is tried up to `retries` more times.
    """
    if not (address := address or os.environ.get(VARIABLE)):
        raise UsageError(f"give the address that `deadpan serve` printed, or set {VARIABLE} to it")
    if not timeout > 0 or retries < 0:
        raise UsageError("the timeout must be above 0, and retries at least 0")
    target = Address.parse(address)
    context = tls.client_context(pinned=bool(target.fingerprint), ca=ca, cert=cert, key=key)
    dial = _Dialler(target, context, cert, timeout)
    client = Client(dial, suite=suite, key_bits=key_bits, keys=keys, sinks=sinks, retries=retries)
    check_key_bits(client.key_bits, exposed=True)
    if keys:
        keys.check(exposed=True)
    return client


class _Dialler:
    """Makes admitted links to one server, and tells temporary failures from lasting ones."""

    def __init__(
        self, target: Address, context: ssl.SSLContext, cert: PathLike | None, timeout: float
    ) -> None:
        self._target, self._context, self._cert, self._timeout = target, context, cert, timeout
        self._was_admitted = False

    async def __call__(self) -> Link:
        target, seconds = self._target, min(self._timeout, HANDSHAKE_SECONDS)
        place = format_endpoint(target.host, target.port)
        connected = asyncio.Event()
        try:
            async with asyncio.timeout(seconds):
                link = await tls.dial(
                    target.host, target.port, self._context, target.fingerprint, connected.set
                )
                return await self._admitted(link)
        except TimeoutError:
            if not connected.is_set():
                raise Unreachable(f"no answer from {place} in {seconds:g} s") from None
            # The port is open, so this is a frozen worker or a crowd, and another try may do better.
            raise LinkError(f"{place} took the connection, but did not answer in {seconds:g} s") from None

    async def _admitted(self, link: TcpLink) -> Link:
        try:
            await admission.present(link, self._target.token)
        except BaseException as error:
            link.abort()
            # In TLS 1.3 a server judges the client's certificate after the client's handshake has ended.
            if self._cert and not self._was_admitted and isinstance(error, LinkError):
                raise AccessDenied(
                    f"the server hung up; it may not trust the certificate {self._cert}"
                ) from None
            raise
        link.timeout, self._was_admitted = self._timeout, True
        return link

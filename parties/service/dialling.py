"""A client of a server on the network."""

import asyncio
import os
from collections.abc import Iterable

from ...errors import LinkClosed, LinkError, UsageError
from ...protocol.core.keys import Keys, check_key_bits
from ...protocol.suite import Suite
from ...storage import PathLike
from ...transport import tls
from ...transport.link import Link
from ...transport.tcp import TIMEOUT, TcpLink, Unreachable
from ..client import Client
from ..events import Sink
from . import admission
from .address import Address, endpoint

VARIABLE = "DEADPAN_ADDRESS"
HANDSHAKE_SECONDS = 15.0


def connect(
    address: str | None = None,
    *,
    suite: Suite | str = "paillier",
    key_bits: int | None = None,
    keys: Keys | None = None,
    sinks: Iterable[Sink] = (),
    cert: PathLike | None = None,
    key: PathLike | None = None,
    ca: PathLike | None = None,
    timeout: float = TIMEOUT,
    retries: int = 4,
) -> Client:
    """Use it with `async with`. The address defaults to $DEADPAN_ADDRESS.

    `cert` and `key` are the client's own certificate, and `ca` the authority behind the server's.
    `timeout` is seconds with no sign of life; a server that is computing gives one every two seconds.
    """
    if not (address := address or os.environ.get(VARIABLE)):
        raise UsageError(f"give the address that `deadpan serve` printed, or set {VARIABLE} to it")
    if not timeout > 0 or retries < 0:
        raise UsageError("the timeout must be above 0, and retries at least 0")
    target, patience = Address.parse(address), min(timeout, HANDSHAKE_SECONDS)
    context = tls.client_context(pinned=bool(target.fingerprint), ca=ca, cert=cert, key=key)

    async def admitted(link: TcpLink) -> Link:
        try:
            await admission.present(link, target.token)
        except BaseException as error:
            link.abort()
            if cert and isinstance(error, LinkClosed):
                raise LinkError(f"the server hung up; it may not trust the certificate {cert}") from None
            raise
        link.timeout = timeout
        return link

    async def dial() -> Link:
        try:
            async with asyncio.timeout(patience):
                return await admitted(await tls.dial(target.host, target.port, context, target.fingerprint))
        except TimeoutError:
            raise Unreachable(
                f"no answer from {endpoint(target.host, target.port)} in {patience:g} s"
            ) from None

    client = Client(dial, suite=suite, key_bits=key_bits, keys=keys, sinks=sinks, retries=retries)
    check_key_bits(client.key_bits, exposed=True)
    return client

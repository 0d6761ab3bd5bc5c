"""The first two frames inside TLS. They pass below the actors, so no sink or transcript sees the token."""

import hmac

from ...errors import PeerError
from ...protocol.core.messages import OVERHEAD, Message, decode, encode
from ...transport.link import Link


class Token(Message, frozen=True, forbid_unknown_fields=False):
    token: bytes


class Admitted(Message, frozen=True, forbid_unknown_fields=False):
    pass


async def present(link: Link, token: bytes) -> None:
    await link.send(encode(Token(token)))
    decode(await link.receive(OVERHEAD), Admitted, "server")


async def check(link: Link, token: bytes) -> None:
    """Its errors are logged, so they quote nothing that the client sent."""
    frame = await link.receive(OVERHEAD)
    try:
        presented = decode(frame, Token).token
    except PeerError:
        raise PeerError("the first frame is not a token") from None
    if not hmac.compare_digest(presented, token):
        raise PeerError("the token is wrong")

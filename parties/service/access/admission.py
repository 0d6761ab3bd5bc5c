"""The first two frames inside TLS. They pass below the actors, so no sink or transcript sees the token."""

from typing import Annotated

from msgspec import Meta

from ....errors import AccessDenied, PeerError
from ....protocol.core.messages import MAX_REASON, OVERHEAD, Message, Refusal, decode, encode
from ....transport.link import Link


class Token(Message, frozen=True, forbid_unknown_fields=False):
    """The client's first frame."""

    token: bytes


class Admitted(Message, frozen=True, forbid_unknown_fields=False):
    """The server's answer to a client that it lets in."""


class Denied(Message, frozen=True, forbid_unknown_fields=False):
    """The server's answer to a token or certificate that it does not accept, so a retry is of no use."""

    reason: Annotated[str, Meta(max_length=MAX_REASON)]


async def present(link: Link, token: bytes) -> None:
    """Show the token, and return once the server has admitted this client."""
    await link.send(encode(Token(token)))
    frame = await link.receive(OVERHEAD)
    try:
        denial = decode(frame, Denied)
    except PeerError:
        decode(frame, Admitted, "server")  # raises for anything else, such as a refusal
    else:
        raise AccessDenied(f"the server refused: {denial.reason}")


async def receive_token(link: Link) -> bytes:
    """Return the token that a client shows. Errors are logged, so they quote nothing that it sent."""
    frame = await link.receive(OVERHEAD)
    try:
        return decode(frame, Token).token
    except PeerError:
        raise PeerError("the first frame is not a token") from None


def refusal(error: PeerError) -> bytes:
    """Return the frame that tells a client why it is not admitted."""
    kind = Denied if isinstance(error, AccessDenied) else Refusal
    return encode(kind(str(error)[:MAX_REASON]))

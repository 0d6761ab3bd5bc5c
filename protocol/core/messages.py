"""Typed messages. On the wire each is the msgpack array [type name, {field: value}]."""

from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from ... import storage
from ...errors import PeerError, Refused

M = TypeVar("M", bound="Message")

OVERHEAD = 1024
"""Room in any frame for names and small fields, or for a refusal in the message's place."""


class Message(Struct, frozen=True, forbid_unknown_fields=True):
    """Subclass it with typed fields. Numbers that depend on a secret travel as fixed-width bytes."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Refusal(Message, frozen=True):
    """May come in place of any message, and ends the connection."""

    reason: Annotated[str, Meta(max_length=200)]


def encode(message: Message) -> bytes:
    return storage.pack((type(message).__name__, message))


def decode(frame: bytes, kind: type[M], sender: str = "peer") -> M:
    try:
        name, fields = storage.unpack(frame, tuple[str, dict[str, Any]])
        if name == kind.__name__:
            return storage.convert(fields, kind)
        if name == Refusal.__name__:
            raise Refused(f"the {sender} refused: {storage.convert(fields, Refusal).reason}")
    except ValueError as error:
        raise PeerError(f"the {sender} sent a malformed {kind.__name__}: {str(error)[:200]}") from None
    raise PeerError(f"the {sender} sent {name[:40]!r} where {kind.__name__} was due")

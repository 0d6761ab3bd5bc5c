"""Typed messages. On the wire each is the msgpack array [type name, {field: value}]."""

from functools import lru_cache
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from ... import packing
from ...errors import PeerError, Refused, UsageError

M = TypeVar("M", bound="Message")

OVERHEAD = 1024
"""The bytes that any frame may take for names and small fields, or for a refusal in the message's place."""
MAX_REASON = 200

_PROTOCOL_PREFIX = __name__.removesuffix("core.messages")


class Message(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every message type. Subclass it, with a type for each field.

    A field may hold bytes, text, floats, integers of any size, NumPy arrays, and lists or dictionaries
    of those. An integer's length shows on the wire, so send one that is not masked as bytes or an array.
    """

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Refusal(Message, frozen=True):
    """A message that may come in place of any other, and ends the connection."""

    reason: Annotated[str, Meta(max_length=MAX_REASON)]


def encode(message: Message) -> bytes:
    """Return the frame that carries the message."""
    return packing.pack((type(message).__name__, message))


def decode(frame: bytes, kind: type[M], sender: str = "peer") -> M:
    """Return the message in the frame. Raise `Refused` for a refusal, and `PeerError` for any other type."""
    try:
        name, fields = open_frame(frame)
        if name == kind.__name__:
            return packing.convert(fields, kind)
        if name == Refusal.__name__:
            raise Refused(f"the {sender} refused: {packing.convert(fields, Refusal).reason}")
        complaint = f"{name[:40]!r} where {kind.__name__} was due"
    except ValueError as error:
        complaint = f"a malformed {kind.__name__}: {str(error)[:200]}"
    raise PeerError(f"the {sender} sent {complaint}", tell=sender)


def open_frame(frame: bytes) -> tuple[str, dict[str, Any]]:
    """Return a frame's type name and its unchecked fields. Raise ValueError if it is malformed."""
    match packing.unpack_builtins(frame):
        case [str(name), dict(fields)]:
            return name, fields
    raise ValueError("it is not a type's name and its fields")


def encode_checked(message: Message, sender: str) -> bytes:
    """Return the frame that carries the message, or raise `UsageError` if a field has the wrong type.

    Without this check, the sender's mistake would show only as a failure at the receiver.
    """
    kind = type(message)
    try:
        fields = packing.to_builtins(message)
        packing.check(fields, kind)
    except (TypeError, ValueError) as error:
        raise UsageError(f"the {sender} cannot send this {kind.__name__}: {error}") from None
    return packing.pack_builtins((kind.__name__, fields))


@lru_cache(1024)
def is_built_in(kind: type) -> bool:
    """Say whether a message type or a part belongs to deadpan's own private suites."""
    module = kind.__module__
    return module.startswith(_PROTOCOL_PREFIX) and not module.startswith(f"{_PROTOCOL_PREFIX}sharing")

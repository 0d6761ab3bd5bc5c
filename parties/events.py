"""What a running party reports. Costs, transcripts and audits are all read from these."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from msgspec import Struct

from .. import packing
from ..errors import PeerError
from ..protocol.core.messages import OVERHEAD, Refusal, decode, open_frame
from ..transport.link import HEADER


class _Origin(Struct, frozen=True, kw_only=True):
    connection: int = 0
    """A number that tells a party's connections apart. A server has many, and a client may dial again."""


class BaseEvent(_Origin, frozen=True):
    """The base of every event: who reports it, in which phase, and when."""

    party: str
    state: str
    time: float
    """Seconds on the party's own clock since it started."""

    @property
    def subprotocol(self) -> str:
        """The state without its numbered steps, such as `argmin/comparison`."""
        return subprotocol_of(self.state)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} by {self.party} in {self.state}>"


class Started(BaseEvent, frozen=True, tag="started"):
    """The first event of a party's connection. Its other events' times count from `clock`."""

    clock: float
    seeded: bool


class Transfer(BaseEvent, frozen=True):
    """A message, as one of its two ends reports it."""

    peer: str
    kind: str
    """The message type that was sent, or that was due."""
    frame: bytes
    round: int = 0
    """The length of the longest chain of messages that ends in this one, or 0 where links do not tell."""

    @property
    def size(self) -> int:
        """The bytes that it takes on a link."""
        return HEADER + len(self.frame)

    @property
    def sender(self) -> str:
        """The name of the party that sent it."""
        return self.party if isinstance(self, Sent) else self.peer

    @property
    def receiver(self) -> str:
        """The name of the party that it was for."""
        return self.peer if isinstance(self, Sent) else self.party

    @property
    def refusal(self) -> str | None:
        """What the sender said, if it sent a refusal in place of the message that was due."""
        if len(self.frame) <= OVERHEAD and Refusal.__name__.encode() in self.frame:
            with suppress(PeerError):
                return f"the {self.sender} refused: {decode(self.frame, Refusal).reason}"
        return None

    def message(self) -> tuple[str, dict[str, Any]]:
        """Return the type's name and its unchecked fields. Raise ValueError if it is malformed."""
        return open_frame(self.frame)


class Sent(Transfer, frozen=True, tag="sent"):
    """The party sent a message."""


class Received(Transfer, frozen=True, tag="received"):
    """The party read a message."""


class Worked(BaseEvent, frozen=True, tag="worked"):
    """The party computed for `seconds` from `time` on, and counted these operations."""

    seconds: float
    operations: dict[str, int]


class Customised(BaseEvent, frozen=True, tag="customised"):
    """The party first used something that belongs to no built-in private suite."""

    what: str


class Failed(BaseEvent, frozen=True, tag="failed"):
    """A send or a receive failed, and an error of class `kind` was raised in the role. This is secret."""

    peer: str | None
    kind: str
    reason: str


class Opened(BaseEvent, frozen=True, tag="opened"):
    """The party decrypted or opened these values. This is secret."""

    name: str
    values: Any


class Given(BaseEvent, frozen=True, tag="given"):
    """The party was given one of its own inputs, which a replay needs. This is secret."""

    name: str
    value: Any


class Drew(BaseEvent, frozen=True, tag="drew"):
    """The party drew random bytes. This is secret.

    Stream 0 is the party's own source, and each `split` makes the next.
    """

    stream: int
    data: bytes


Event = Started | Sent | Received | Worked | Customised | Failed | Opened | Given | Drew
Sink = Callable[[Event], None]
"""A function that is given each event, on the event loop, in the order in which one party's happened."""


class MessageFilter:
    """Picks out each message once, whether its sender, its receiver or both report it."""

    def __init__(self) -> None:
        self._reporting: set[str] = set()

    def carried(self, event: Event) -> bool:
        """Say whether this is the report of a message that counts. Ask it of every event, in order."""
        self._reporting.add(event.party)
        return isinstance(event, Sent) or (isinstance(event, Received) and event.peer not in self._reporting)


class Digest:
    """A sink that hashes the traffic. It ignores times, and how the two directions of a link interleave."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._messages = MessageFilter()
        self._links = defaultdict(hashlib.sha256)
        for event in events:
            self(event)

    def __call__(self, event: Event) -> None:
        if self._messages.carried(event) and isinstance(event, Transfer):
            link = self._links[event.sender, event.receiver]
            link.update(len(event.frame).to_bytes(HEADER))
            link.update(event.frame)

    def hex(self) -> str:
        """Return the hash of the traffic so far."""
        links = [(*ends, link.digest()) for ends, link in sorted(self._links.items())]
        return hashlib.sha256(packing.pack(links)).hexdigest()


@lru_cache(1024)
def subprotocol_of(state: str) -> str:
    """Return the state without its numbered steps."""
    return re.sub(r"/[^/]*-\d+(?=/|$)", "", state) or "main"

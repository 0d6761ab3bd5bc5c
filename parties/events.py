"""What a running party reports. Costs, transcripts and audits are all read from these."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from msgspec import Struct

from .. import storage
from ..errors import PeerError
from ..protocol.core.messages import OVERHEAD, Refusal, decode
from ..transport.link import HEADER


class _Origin(Struct, frozen=True, kw_only=True):
    connection: int = 0
    """Tells a party's connections apart: a server has many at once, and a client may dial again."""


class Happening(_Origin, frozen=True):
    party: str
    state: str
    time: float
    """Seconds on the party's own clock since it started."""

    @property
    def subprotocol(self) -> str:
        """The state without its numbered steps, such as `argmin/comparison`."""
        return _subprotocol(self.state)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} by {self.party} in {self.state}>"


class Started(Happening, frozen=True, tag="started"):
    """The first event of a party's connection. Its other events' times count from `clock`."""

    clock: float
    seeded: bool


class Transfer(Happening, frozen=True):
    peer: str
    kind: str
    """The message type that was sent, or that was due."""
    frame: bytes

    @property
    def size(self) -> int:
        return HEADER + len(self.frame)

    @property
    def sender(self) -> str:
        return self.party if isinstance(self, Sent) else self.peer

    @property
    def receiver(self) -> str:
        return self.peer if isinstance(self, Sent) else self.party

    @property
    def refusal(self) -> str | None:
        """What the sender said, if it sent a refusal in place of the message that was due."""
        if len(self.frame) <= OVERHEAD and Refusal.__name__.encode() in self.frame:
            with suppress(PeerError):
                return f"the {self.sender} refused: {decode(self.frame, Refusal).reason}"
        return None

    def message(self) -> tuple[str, dict[str, Any]]:
        """The type's name and the fields, as the frame has them. Raises ValueError if it is malformed."""
        return storage.unpack(self.frame, tuple[str, dict[str, Any]])


class Sent(Transfer, frozen=True, tag="sent"):
    pass


class Received(Transfer, frozen=True, tag="received"):
    pass


class Worked(Happening, frozen=True, tag="worked"):
    seconds: float
    operations: dict[str, int]


class Opened(Happening, frozen=True, tag="opened"):
    """Secret: something that the party decrypted or opened."""

    name: str
    values: Any


class Given(Happening, frozen=True, tag="given"):
    """Secret: one of the party's own inputs, which a replay needs."""

    name: str
    value: Any


class Drew(Happening, frozen=True, tag="drew"):
    """Secret: randomness. Stream 0 is the party's own source, and each `split` makes the next."""

    stream: int
    data: bytes


Event = Started | Sent | Received | Worked | Opened | Given | Drew
Sink = Callable[[Event], None]
"""Called on the event loop, in the order in which one party's events happened."""


class Wire:
    """Picks out each message once, whether its sender, its receiver or both report it."""

    def __init__(self) -> None:
        self._reporting: set[str] = set()

    def carried(self, event: Event) -> bool:
        """To be asked of every event, in order."""
        self._reporting.add(event.party)
        return isinstance(event, Sent) or (isinstance(event, Received) and event.peer not in self._reporting)


class Digest:
    """A sink that hashes the traffic. It ignores times, and how the two directions of a link interleave."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._wire, self._links = Wire(), defaultdict(hashlib.sha256)
        for event in events:
            self(event)

    def __call__(self, event: Event) -> None:
        if self._wire.carried(event) and isinstance(event, Transfer):
            link = self._links[event.sender, event.receiver]
            link.update(len(event.frame).to_bytes(HEADER))
            link.update(event.frame)

    def hex(self) -> str:
        links = [(*ends, link.digest()) for ends, link in sorted(self._links.items())]
        return hashlib.sha256(storage.pack(links)).hexdigest()


@lru_cache(1024)
def _subprotocol(state: str) -> str:
    return re.sub(r"/[^/]*-\d+(?=/|$)", "", state) or "main"

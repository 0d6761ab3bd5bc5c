"""What every transport offers: links that carry frames of bytes, and a host for each party."""

from abc import ABC, abstractmethod

from ..errors import PeerError
from .host import Host

HEADER = 4
"""The size of the big-endian length that goes before each frame. Every transport counts these bytes."""


class Link(ABC):
    """One end of an ordered, two-way channel. Its failures are `LinkError`s."""

    exposed = False
    """Whether frames leave the process."""
    ended = False
    """Whether it is already known that no more frames will come."""

    @abstractmethod
    async def send(self, frame: bytes) -> None:
        """Send a frame, and wait while the peer is far behind."""

    @abstractmethod
    async def receive(self, limit: int) -> bytes:
        """Return the next frame, of at most `limit` bytes. Raise `LinkClosed` if the peer has hung up."""

    @abstractmethod
    async def close(self) -> None:
        """Hang up. What was sent still arrives. This never raises, and may be called again."""


class MeshLink(Link):
    """A link that a party can use beside many others, since it can be watched without being read."""

    capacity: int
    """How many unread bytes this end holds before the sender must wait."""

    @abstractmethod
    def arrival(self) -> float | None:
        """Return when the next frame or failure arrives, or None if that is not known yet."""

    @abstractmethod
    async def ready(self, limit: int) -> None:
        """Wait until `receive(limit)` has a frame or a failure to give."""

    @abstractmethod
    def set_capacity(self, size: int) -> None:
        """Set `capacity`, and let the sender go on if it now can."""

    @abstractmethod
    def is_full(self) -> bool:
        """Say whether this end holds so many unread bytes that the sender must wait."""

    def linger(self) -> None:
        """Make `close` wait for as long as the peer is alive and has yet to read what was sent."""

    def is_quiet(self) -> bool:
        """Say whether nothing has come and nothing is on its way. Only a link in one process can know."""
        return self.arrival() is None


class Network(ABC):
    """Joins named parties that run in one process."""

    exposed = False
    """Whether its links leave the process."""

    @abstractmethod
    async def connect(self, first: str, second: str) -> tuple[MeshLink, MeshLink]:
        """Open a link between two parties, and return their two ends."""

    async def join(self, first: str, second: str) -> tuple[MeshLink, MeshLink]:
        """Open a link in the middle of a simulation, as though it had been open from the start."""
        return await self.connect(first, second)

    def host(self, name: str) -> Host:
        """Return the host on which the party runs."""
        return Host()


class FrameTooLarge(PeerError):
    """The peer announced a frame with more bytes than were due."""


def check_size(size: int, limit: int) -> None:
    """Refuse a frame over the limit."""
    if size > limit:
        raise FrameTooLarge(f"refused a frame of {size:,} bytes where at most {limit:,} were due")

"""What a role yields to whatever runs it."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, TypeVar

from ...errors import PeerTimeout, UsageError, listed
from .messages import Message

T = TypeVar("T")


@dataclass(frozen=True)
class Send:
    """Send a message to one peer."""

    peer: str
    message: Message
    checked: bool = True
    """Whether the types of its fields are checked first. A party that deviates on purpose turns this off."""


@dataclass(frozen=True)
class Receive:
    """Wait for one peer's next message, whose frame may have up to `limit` bytes."""

    peer: str
    kind: type[Message]
    limit: int


class Deadline:
    """A span of seconds that starts when it is first waited on. Several waits may share it."""

    def __init__(self, seconds: float) -> None:
        if not seconds >= 0:
            raise UsageError(f"a timeout is a number of seconds from 0 up, not {seconds!r}")
        self.seconds = seconds
        self._end: float | None = None

    def end(self, now: float) -> float:
        """Return the moment at which it passes, on the clock that reads `now`."""
        if self._end is None:
            self._end = now + self.seconds
        return self._end


@dataclass(frozen=True)
class ReceiveAny:
    """Wait for a message from any of `peers`."""

    peers: tuple[str, ...]
    kind: type[Message]
    limit: int
    deadline: Deadline
    ordered: bool = True
    """Whether it must be the earliest message, if several have come."""

    def timed_out(self) -> PeerTimeout:
        """Return the error for a deadline that has passed."""
        error = PeerTimeout(
            f"no {self.kind.__name__} came from {listed(self.peers, 'or')} in {self.deadline.seconds:g} s"
        )
        if len(self.peers) == 1:
            error.peer = self.peers[0]
        return error


Action = Send | Receive | ReceiveAny
Steps = Generator[Action, Any, T]
"""One role's side of a protocol. Compose them with `yield from`."""

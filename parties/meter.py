"""Watches one party's connection, and turns what it does into events."""

import secrets
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ..protocol.core.party import Observer
from ..protocol.crypto.entropy import Entropy
from ..transport.host import Host
from .events import Customised, Drew, Event, Opened, Worked

T = TypeVar("T")

MIN_UNNAMED_SECONDS = 0.01
"""A shorter moment between two named phases is not worth an event of its own."""


class Meter(Observer):
    """An observer that is called on the party's worker thread, and keeps `events` for the event loop."""

    def __init__(self, party: str, host: Host) -> None:
        self.events: list[Event] = []
        self.origin = host.now()
        self.latest = 0.0
        """The seconds that the last measured work took."""
        self._party, self._host = party, host
        self._connection = secrets.randbits(63)
        self._state = ""
        self._since = 0.0
        self._operations: dict[str, int] = {}
        self._customised = False

    def now(self) -> float:
        """Return the seconds since the connection began."""
        return self._host.now() - self.origin

    def add(self, event: Callable[..., Event], state: str, time: float, *fields: Any) -> None:
        """Keep an event of this type."""
        self.events.append(event(self._party, state, time, *fields, connection=self._connection))

    def measure(self, work: Callable[[], T], state: str) -> T:
        """Run the work, which begins in the phase `state`, and report the time that it spends in each."""
        self._state = state
        self._since = start = self.now()
        result = work()
        self.entered(self._state)
        self.latest = self.now() - start
        return result

    def entered(self, state: str) -> None:
        now = self.now()
        if self._state or self._operations or now - self._since > MIN_UNNAMED_SECONDS:
            self.add(Worked, self._state, self._since, now - self._since, self._operations)
            self._since, self._operations = now, {}
        self._state = state

    def counted(self, operation: str, times: int) -> None:
        self._operations[operation] = self._operations.get(operation, 0) + times

    def opened(self, name: str, values: Any) -> None:
        self.add(Opened, self._state, self.now(), name, values)

    def customised(self, what: str) -> None:
        if not self._customised:
            self._customised = True
            self.add(Customised, self._state, self.now(), what)

    def drew(self, stream: int, data: bytes) -> None:
        """Report random bytes that the party drew."""
        self.add(Drew, self._state, self.now(), stream, data)


class ReportingEntropy(Entropy):
    """A source of randomness that reports every draw, so that a recorded view can be replayed."""

    def __init__(self, source: Entropy, meter: Meter, streams: Iterator[int]) -> None:
        self._source, self._meter, self._streams = source, meter, streams
        self._stream, self.seeded = next(streams), source.seeded

    def read(self, size: int) -> bytes:
        data = self._source.read(size)
        self._meter.drew(self._stream, data)
        return data

    def split(self) -> Entropy:
        return ReportingEntropy(self._source.split(), self._meter, self._streams)

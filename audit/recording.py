"""Writes a transcript as a run goes."""

from collections import Counter, OrderedDict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, Self

import msgpack
import msgspec

from .. import storage
from ..errors import UsageError
from ..parties.events import Event, Given, Opened, Received, Sent, Started, Worked
from .records import FORMAT, KIND, End, Header, pack_value
from .secrecy import Secrecy
from .spool import Spool, spooled

SHAREABLE_DIGITS = 4
"""Outside a view, times are rounded to a tenth of a millisecond."""
SHORT_FRAME = 256
"""A shorter frame is written out by both its ends. A longer one is written once."""
REMEMBERED_BYTES = 1 << 24


class _NeverBegan(Exception):
    """Raised inside the file's `with` block, to make it discard the file."""


@dataclass
class _Connection:
    """What a recording remembers about one connection of one party."""

    number: int
    start: float
    work: dict[str, float] = field(default_factory=dict)
    """The seconds computed in each subprotocol since the party last sent something."""
    worked_until: float = 0.0
    flight_sender: str | None = None
    """The peer whose messages the party has been reading since it last sent something."""
    flight_time: float = 0.0
    """When it read the first of those messages."""


class _RecentFrames:
    """Remembers where the latest frames were written, until their other end reports them too."""

    def __init__(self) -> None:
        # The key is a frame's tail, which is much quicker to hash than the whole.
        self._frames: OrderedDict[bytes, tuple[bytes, int]] = OrderedDict()
        self._size = 0

    def pop(self, frame: bytes) -> int | None:
        """Forget the frame, and return the offset of its record if it was known."""
        earlier, offset = self._frames.pop(frame[-SHORT_FRAME:], (b"", None))
        self._size -= len(earlier)
        return offset if earlier == frame else None

    def add(self, frame: bytes, offset: int) -> None:
        self._frames[frame[-SHORT_FRAME:]] = frame, offset
        self._size += len(frame)
        while self._size > REMEMBERED_BYTES:
            _, (oldest, _) = self._frames.popitem(last=False)
            self._size -= len(oldest)


class Recording:
    """A sink that writes a run's events to a transcript at `path`. Use it in a `with` block.

    With `view`, the file also holds that party's inputs, keys and randomness, and all that it opened.
    Only the file's owner may read it, unless it has no view and all its traffic belongs to a built-in
    private suite. A run that fails leaves what was recorded.
    """

    def __init__(self, path: storage.PathLike, view: str | None = None) -> None:
        self.path, self.view = path, view
        self._file: Spool | None = None
        self._packer = msgpack.Packer()

    def __enter__(self) -> Self:
        self._connections: dict[tuple[str, int], _Connection] = {}
        self._parties: Counter[str] = Counter()
        self._recent_frames = _RecentFrames()
        self._origin = 0.0
        self._secrecy = Secrecy()
        self._stack = ExitStack()
        self._file = self._stack.enter_context(spooled(self.path))
        self._write([KIND, FORMAT, msgspec.to_builtins(Header(self.view))])
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            with suppress(_NeverBegan), self._stack:
                # A run that never began must not replace an earlier transcript.
                if failure and not self._connections:
                    raise _NeverBegan
                self._finish(failure)
        finally:
            self._file = None
        view_is_missing = self.view is not None and self.view not in self._parties
        if view_is_missing and self._parties and not failure:
            raise UsageError(
                f"{self.path} holds no view: {self.view!r} is not one of {', '.join(self._parties)}"
            )

    def __call__(self, event: Event) -> None:
        if self._file is None:
            raise UsageError("a Recording works only inside its `with` block")
        if isinstance(event, Started):
            self._start_connection(event)
        connection = self._connections.get((event.party, event.connection))
        if connection is None:
            raise UsageError("a Recording must be among the sinks from the start of a connection")
        self._secrecy(event)
        if event.party == self.view or isinstance(event, Started):
            self._write_event(event, connection)
        else:
            self._write_shareable(event, connection)

    def _start_connection(self, event: Started) -> None:
        if not self._connections:
            self._origin = event.clock
        connection = _Connection(number=self._parties[event.party], start=event.clock - self._origin)
        self._connections[event.party, event.connection] = connection
        self._parties[event.party] += 1

    def _finish(self, failure: type[BaseException] | None) -> None:
        assert self._file
        for (party, _), connection in self._connections.items():
            self._write_work(party, connection, connection.worked_until)
        end = End(failure=failure.__name__ if failure else None, secret=self._secrecy.reason)
        self._write(msgspec.to_builtins(end))
        if self.view is None and self._secrecy.reason is None:
            self._file.share()

    def _write_shareable(self, event: Event, connection: _Connection) -> None:
        """Write only what the wire would show of the event.

        Operation counts, and the time spent on each message that is read, could depend on a secret.
        So only the total work between one sending and the next is kept.
        """
        match event:
            case Worked(subprotocol=name):
                connection.work[name] = connection.work.get(name, 0.0) + event.seconds
                connection.worked_until = event.time + event.seconds
            case Sent():
                self._write_work(event.party, connection, event.time)
                self._write_event(event, connection)
                connection.flight_sender = None
            case Received():
                if connection.flight_sender != event.peer:
                    connection.flight_sender, connection.flight_time = event.peer, event.time
                self._write_event(msgspec.structs.replace(event, time=connection.flight_time), connection)

    def _write_work(self, party: str, connection: _Connection, until: float) -> None:
        """Write the work that has built up as one event for each subprotocol, the last ending at `until`."""
        time = until - sum(connection.work.values())
        for name, seconds in connection.work.items():
            if rounded := round(seconds, SHAREABLE_DIGITS):
                self._write_event(Worked(party, name, time, rounded, {}), connection)
            time += seconds
        connection.work.clear()

    def _write_event(self, event: Event, connection: _Connection) -> None:
        record = {"type": event.__struct_config__.tag, **msgspec.structs.asdict(event)}
        time = connection.start + event.time
        record["time"] = time if event.party == self.view else round(time, SHAREABLE_DIGITS)
        record["connection"] = connection.number
        match event:
            case Started():
                del record["clock"]
            case Opened():
                record["values"] = pack_value(event.values)
            case Given():
                record["value"] = pack_value(event.value)
            case Sent() | Received() if len(event.frame) >= SHORT_FRAME and event.peer in self._parties:
                self._write_once(record, event.frame)
                return
        self._write(record)

    def _write_once(self, record: dict[str, Any], frame: bytes) -> None:
        """Write a message's record. If its other end has reported it, point to that record's frame."""
        earlier = self._recent_frames.pop(frame)
        if earlier is None:
            self._recent_frames.add(frame, self._write(record))
        else:
            self._write(record | {"frame": earlier})

    def _write(self, record: Any) -> int:
        """Write the record, and return where it starts."""
        assert self._file
        offset = self._file.size
        self._file.write(self._packer.pack(record))
        return offset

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
REMEMBERED_BYTES = 1 << 24


class _NeverBegan(Exception):
    pass


@dataclass
class _Connection:
    number: int
    start: float
    work: dict[str, float] = field(default_factory=dict)
    """Seconds computed in each subprotocol since the party last sent something."""
    worked_until: float = 0.0
    flight: Received | None = None
    """The first of the messages that it is now receiving."""


class Recording:
    """A sink of events, to be used in a `with` block. A run that fails leaves what was recorded.

    With `view`, the file also holds that party's inputs, keys and randomness and all that it opened. Only
    its owner may read it, unless it has no view and all its traffic belongs to a built-in private suite.
    """

    def __init__(self, path: storage.PathLike, view: str | None = None) -> None:
        self.path, self.view = path, view
        self._file: Spool | None = None
        self._packer = msgpack.Packer()

    def __enter__(self) -> Self:
        self._connections: dict[tuple[str, int], _Connection] = {}
        self._parties: Counter[str] = Counter()
        self._frames: OrderedDict[bytes, tuple[bytes, int]] = OrderedDict()
        self._remembered, self._origin = 0, 0.0
        self._secrecy = Secrecy()
        self._stack = ExitStack()
        self._file = self._stack.enter_context(spooled(self.path))
        self._write([KIND, FORMAT, msgspec.to_builtins(Header(self.view))])
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure and not self._connections:
                # A run that never began does not replace an earlier transcript.
                with suppress(_NeverBegan), self._stack:
                    raise _NeverBegan
                return
            with self._stack:
                for (party, _id), connection in self._connections.items():
                    self._write_work(party, connection, connection.worked_until)
                self._write(
                    msgspec.to_builtins(End(failure.__name__ if failure else None, self._secrecy.reason))
                )
                if self._file and self.view is None and self._secrecy.reason is None:
                    self._file.share()
        finally:
            self._file = None
        if not failure and self._parties and self.view not in (None, *self._parties):
            raise UsageError(
                f"{self.path} holds no view: {self.view!r} is not one of {', '.join(self._parties)}"
            )

    def __call__(self, event: Event) -> None:
        if self._file is None:
            raise UsageError("a Recording works only inside its `with` block")
        if isinstance(event, Started):
            if not self._connections:
                self._origin = event.clock
            connection = _Connection(self._parties[event.party], event.clock - self._origin)
            self._connections[event.party, event.connection] = connection
            self._parties[event.party] += 1
        if not (connection := self._connections.get((event.party, event.connection))):
            raise UsageError("a Recording must be among the sinks from the start of a connection")
        self._secrecy(event)
        if event.party == self.view or isinstance(event, Started):
            self._write_event(event, connection)
        else:
            self._write_shareable(event, connection)

    def _write_shareable(self, event: Event, connection: _Connection) -> None:
        """Operation counts and the time taken over each message read could follow a secret, and do not
        show on the wire. What is kept of them is the work between one sending and the next, which does.
        """
        match event:
            case Worked(subprotocol=name):
                connection.work[name] = connection.work.get(name, 0.0) + event.seconds
                connection.worked_until = event.time + event.seconds
            case Sent():
                self._write_work(event.party, connection, event.time)
                self._write_event(event, connection)
                connection.flight = None
            case Received():
                if not connection.flight or connection.flight.peer != event.peer:
                    connection.flight = msgspec.structs.replace(event, frame=b"")
                self._write_event(msgspec.structs.replace(event, time=connection.flight.time), connection)

    def _write_work(self, party: str, connection: _Connection, until: float) -> None:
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
        """With both ends recorded, the second to report a frame points to the first one's record."""
        earlier, offset = self._frames.pop(frame[-SHORT_FRAME:], (b"", 0))
        self._remembered -= len(earlier)
        if earlier == frame:
            self._write(record | {"frame": offset})
            return
        self._frames[frame[-SHORT_FRAME:]] = frame, self._write(record)
        self._remembered += len(frame)
        while self._remembered > REMEMBERED_BYTES:
            self._remembered -= len(self._frames.popitem(last=False)[1][0])

    def _write(self, record: Any) -> int:
        """Write the record, and return where it starts."""
        assert self._file
        offset = self._file.size
        self._file.write(self._packer.pack(record))
        return offset

"""Reads a transcript, one event at a time."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import msgpack
import msgspec

from .. import packing, storage
from ..errors import UsageError
from ..parties.costs import Costs
from ..parties.events import BaseEvent, Event, Given, MessageFilter, Opened, Received, Sent, Transfer, Worked
from .records import FORMAT, KIND, End, Header, unpack_input, unpack_value
from .secrecy import FORMAT_1_MESSAGES, Secrecy

MAX_RECORD_BYTES = storage.MAX_FILE_BYTES - 1
MAX_HEADER_BYTES = 1 << 16
MAX_FIELDS = 1 << 10
MAX_NAME_BYTES = 1 << 10
MAX_SECONDS = 1e10
_UNREADABLE = ValueError, TypeError, msgpack.UnpackException


class Transcript:
    """A recorded run, read as a stream of events whose times are all on one clock.

    Each iteration reads the file again, so memory does not grow with its size.
    A file that is cut short or damaged yields the events before that point, and then warns.
    """

    view: str | None
    """The party whose secrets the file holds, if any."""
    failure: str | None = None
    """The name of the exception that ended the run. It is set once the file has been read to its end."""
    damage: str | None = None
    """Where the file stops early, if it does. It is set once the file has been read that far."""

    def __init__(self, path: storage.PathLike) -> None:
        self.path = Path(path)
        self.title = self.path.name
        self._secret: str | None = None
        self._was_read = False
        with self._open() as file:
            records = _unpacker(file, limit=MAX_HEADER_BYTES)
            try:
                kind, version, *rest = msgspec.convert(records.unpack(), list)
                if kind != KIND:
                    raise ValueError(kind)
                if version > FORMAT:
                    raise UsageError(f"{path} has transcript format {version}, from a newer deadpan; upgrade")
                self.format: int = version
                (header,) = msgspec.convert(rest, tuple[Header])
                self.view = header.view
            except UsageError:
                raise
            except _UNREADABLE:
                raise UsageError(f"{path} is not a deadpan transcript") from None
            self._start = records.tell()

    @property
    def secret(self) -> str | None:
        """Why the file may not be shared, or None if it may. Asking reads the file, if nothing has yet."""
        if self.view is not None:
            return f"holds the {self.view}'s inputs, keys and randomness, and all it opened"
        if not self._was_read:
            for _ in self.read():
                pass
        return self._secret

    def __iter__(self) -> Iterator[Event]:
        return self.events()

    def events(
        self,
        *types: type[BaseEvent],
        party: str | None = None,
        subprotocol: str | None = None,
        kind: str | type | None = None,
    ) -> Iterator[Any]:
        """Yield the events of these types, or of all, that match the filters.

        `subprotocol` matches at any depth, so "comparison" finds `argmin/comparison`. `kind` is a message
        type or its name.
        """
        for event in self.read():
            if isinstance(event, types or BaseEvent) and _matches(event, party, subprotocol, kind):
                yield event
        if self.damage:
            warnings.warn(f"{self.path} {self.damage}", stacklevel=2)

    def messages(
        self, *, party: str | None = None, subprotocol: str | None = None, kind: str | type | None = None
    ) -> Iterator[Sent | Received]:
        """Yield what `party` sent and received or, without it, every message once."""
        events = filter(MessageFilter().carried, self.events(party=party))
        return (event for event in events if _matches(event, None, subprotocol, kind))

    def costs(self) -> Costs:
        """Add up the recorded costs."""
        return Costs(self)

    def read(self) -> Iterator[Event]:
        """Yield every event, and give no warning about damage."""
        return (event for _, event in self.read_with_offsets())

    def read_with_offsets(self) -> Iterator[tuple[int, Event]]:
        """Yield the offset of each record in the file, and its event."""
        # The second handle fetches frames that are stored in earlier records.
        with self._open() as file, self._open() as earlier:
            file.seek(self._start)
            records = _unpacker(file)
            offset, count = self._start, 0
            secrecy = Secrecy(FORMAT_1_MESSAGES if self.format == 1 else None)
            try:
                while (record := records.unpack())["type"] != End.__struct_config__.tag:
                    event = _decode_event(record, earlier, offset)
                    secrecy(event)
                    yield offset, event
                    offset = self._start + records.tell()
                    count += 1
                end = msgspec.convert(record, End)
                self.failure = end.failure
                self._secret = end.secret or secrecy.reason
            except (*_UNREADABLE, KeyError) as error:
                what = "is cut short" if isinstance(error, msgpack.OutOfData) else "is damaged"
                self.damage = f"{what} at byte {offset:,}, after {count:,} whole events"
                self._secret = "it stops before the record that says whether it may be shared"
            self._was_read = True

    def events_at(self, offsets: Iterable[int]) -> Iterator[Any]:
        """Yield the events at offsets that `read_with_offsets` gave."""
        with self._open() as file:
            for offset in offsets:
                yield _decode_event(_record_at(file, offset), file, offset)

    def _open(self) -> IO[bytes]:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise UsageError(f"cannot read {self.path}: {error.strerror}") from error


def _matches(event: Event, party: str | None, subprotocol: str | None, kind: str | type | None) -> bool:
    if party is not None and event.party != party:
        return False
    if subprotocol is not None and f"/{subprotocol}/" not in f"/{event.subprotocol}/":
        return False
    if kind is None:
        return True
    name = kind if isinstance(kind, str) else kind.__name__
    return isinstance(event, Transfer) and event.kind == name


def _unpacker(file: IO[bytes], limit: int = MAX_RECORD_BYTES) -> msgpack.Unpacker:
    return msgpack.Unpacker(
        file,
        read_size=1 << 16,
        max_buffer_size=limit,
        max_array_len=MAX_FIELDS,
        max_map_len=MAX_FIELDS,
        max_str_len=MAX_NAME_BYTES,
    )


def _record_at(file: IO[bytes], offset: int) -> Any:
    file.seek(offset)
    return _unpacker(file).unpack()


def _decode_event(record: dict[str, Any], file: IO[bytes], offset: int) -> Event:
    """Return the event in the record at `offset`. Raise ValueError if the record is malformed."""
    if isinstance(earlier := record.get("frame"), int):
        if not 0 < earlier < offset:
            raise ValueError("a frame must point back")
        record["frame"] = _record_at(file, earlier)["frame"]
    event: Event = packing.convert({"clock": 0.0, **record}, Event)  # pyright: ignore[reportArgumentType]
    duration = event.seconds if isinstance(event, Worked) else 0
    if not abs(event.time) + abs(duration) < MAX_SECONDS:  # written so as to refuse NaN too
        raise ValueError("a time is out of range")
    match event:
        case Opened():
            return msgspec.structs.replace(event, values=unpack_value(event.values))
        case Given():
            return msgspec.structs.replace(event, value=unpack_input(event.value))
    return event

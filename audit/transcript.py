"""Reads a transcript, one event at a time."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import msgpack
import msgspec

from .. import packing, storage
from ..errors import UsageError
from ..parties.costs import Costs
from ..parties.events import BaseEvent, Event, Given, MessageFilter, Opened, Received, Sent, Transfer
from .records import FORMAT, KIND, End, Header, unpack_input, unpack_value
from .secrecy import FORMAT_1_MESSAGES, Secrecy

MAX_RECORD_BYTES = storage.MAX_FILE_BYTES - 1
MAX_FIELDS = 1 << 10
MAX_NAME_BYTES = 1 << 10
MAX_SECONDS = 1e10
_UNREADABLE = ValueError, TypeError, msgpack.UnpackException


class Transcript:
    """A recorded run, as a stream of events whose times are all on one clock.

    Each iteration reads the file again, so memory stays flat.
    A file that is cut short or damaged yields the events before that point, and then warns.
    """

    view: str | None
    """The party whose secrets it holds, if any."""
    failure: str | None = None
    """Once read to the end: the name of the exception that ended the run."""
    damage: str | None = None
    """Once read to the end: where the file stops early."""

    def __init__(self, path: storage.PathLike) -> None:
        self.path = Path(path)
        self.title = self.path.name
        self._secret: str | None = None
        self._was_read = False
        with self._open() as file:
            records = _unpacker(file, limit=1 << 16)
            try:
                kind, version, *rest = msgspec.convert(records.unpack(), list)
                if kind != KIND:
                    raise ValueError(kind)
                if version > FORMAT:
                    raise UsageError(f"{path} has transcript format {version}, from a newer deadpan; upgrade")
                self.format: int = version
                self.view = msgspec.convert(rest, tuple[Header])[0].view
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
            deque(self.located(), maxlen=0)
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
        for _, event in self.located():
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

    def located(self) -> Iterator[tuple[int, Event]]:
        """Yield every event after its place in the file, and no warning."""
        with self._open() as file, self._open() as earlier:
            file.seek(self._start)
            records, offset, count = _unpacker(file), self._start, 0
            secrecy = Secrecy(FORMAT_1_MESSAGES if self.format == 1 else None)
            try:
                while (record := records.unpack())["type"] != End.__struct_config__.tag:
                    secrecy(event := _event(record, earlier, offset))
                    yield offset, event
                    offset, count = self._start + records.tell(), count + 1
                end = msgspec.convert(record, End)
                self.failure, self._secret = end.failure, end.secret or secrecy.reason
            except (*_UNREADABLE, KeyError) as error:
                what = "is cut short" if isinstance(error, msgpack.OutOfData) else "is damaged"
                self.damage = f"{what} at byte {offset:,}, after {count:,} whole events"
                self._secret = "it stops before the record that says whether it may be shared"
            self._was_read = True

    def at(self, offsets: Iterable[int]) -> Iterator[Any]:
        """Yield the events at places that `located` gave."""
        with self._open() as file:
            for offset in offsets:
                yield _event(_record_at(file, offset), file, offset)

    def _open(self) -> IO[bytes]:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise UsageError(f"cannot read {self.path}: {error.strerror}") from error


def _matches(event: Event, party: str | None, subprotocol: str | None, kind: str | type | None) -> bool:
    return (
        party in (None, event.party)
        and (subprotocol is None or f"/{subprotocol}/" in f"/{event.subprotocol}/")
        and (kind is None or (isinstance(event, Transfer) and event.kind == getattr(kind, "__name__", kind)))
    )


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


def _event(record: dict[str, Any], file: IO[bytes], offset: int) -> Event:
    if isinstance(earlier := record.get("frame"), int):
        if not 0 < earlier < offset:
            raise ValueError("a frame must point back")
        record["frame"] = _record_at(file, earlier)["frame"]
    event: Event = packing.convert({"clock": 0.0, **record}, Event)  # pyright: ignore[reportArgumentType]
    if not abs(event.time) + abs(getattr(event, "seconds", 0)) < MAX_SECONDS:
        raise ValueError("a time is out of range")
    match event:
        case Opened():
            return msgspec.structs.replace(event, values=unpack_value(event.values))
        case Given():
            return msgspec.structs.replace(event, value=unpack_input(event.value))
    return event

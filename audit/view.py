"""One connection of a recorded view: its messages, its randomness, and the role that played it."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from .. import storage
from ..errors import DeadpanError, UsageError
from ..parties.events import Drew, Given, Opened, Received, Sent, Transfer
from ..parties.roles import client_role, server_role
from ..parties.simulation import Role
from ..protocol.conversation import Hello, Query, Welcome
from ..protocol.core.keys import KeyRecord, Keys
from ..protocol.core.messages import M, decode
from ..protocol.crypto.entropy import Entropy
from ..protocol.plan.plan import Plan
from ..protocol.suite import SUITES, Suite, find_suite
from ..recognition.card import Card
from .transcript import Transcript


class View:
    """Where one connection's events are in the file, so that none is held in memory."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self._places: dict[object, array] = defaultdict(partial(array, "Q"))

    def add(self, offset: int, event: Any) -> None:
        if isinstance(event, Transfer):
            self._places[Transfer].append(offset)
            self._places[type(event), event.kind].append(offset)
        elif isinstance(event, Drew | Given):
            self._places[type(event), event.stream if isinstance(event, Drew) else event.name].append(offset)
        elif isinstance(event, Opened):
            self._places[Opened].append(offset)

    def events(self, key: object) -> Iterator[Any]:
        return self.transcript.at(self._places[key])

    def built_in_role(self, suite: Suite | None, labels: list[Any]) -> Role:
        path, name = self.transcript.path, self.transcript.view
        hello, welcome = self._first(Hello), self._first(Welcome)
        try:
            if name == "client" and hello:
                given = next(self.events((Given, "keys")), None)
                card = storage.unpack(welcome.card, Card) if welcome and welcome.card else None
                return partial(
                    client_role,
                    vectors=(event.value for event in self.events((Given, "input"))),
                    suite=suite or find_suite(hello.suite),
                    key_bits=hello.key_bits,
                    keys=given and Keys.from_record(storage.convert(given.value, KeyRecord), path),
                    heard=lambda answer: labels.append(card.decode(answer) if card else answer),
                )
            if name == "server" and (given := next(self.events((Given, "plan")), None)):
                return partial(
                    server_role,
                    plan=storage.convert(given.value, Plan),
                    suites=[suite] if suite else SUITES.values(),
                    queries=len(self._places[Received, Query.__name__]),
                    card=welcome.card if welcome else b"",
                )
        except ValueError as error:
            raise UsageError(f"{path} cannot be replayed: {error}") from None
        raise UsageError(
            f"{path} is not a view of deadpan's own client or server;"
            f" pass the {name}'s role to deadpan.replay(path, role)"
        )

    def _first(self, kind: type[M]) -> M | None:
        for direction in (Sent, Received):
            with suppress(StopIteration, DeadpanError):
                return decode(next(self.events((direction, kind.__name__))).frame, kind)
        return None


class Recorded(Entropy):
    def __init__(self, view: View, streams: Iterator[int]) -> None:
        self._view, self._streams = view, streams
        self._draws, self._unread = view.events((Drew, next(streams))), bytearray()

    def read(self, size: int) -> bytes:
        while len(self._unread) < size:
            # Work done ahead may run past the recording. If such a value is ever sent, it shows.
            draw = next(self._draws, None)
            self._unread += draw.data if draw else super().read(size)
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def split(self) -> Entropy:
        return Recorded(self._view, self._streams)

"""One connection of a recorded view: its messages, its randomness, and the role that played it."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from .. import packing
from ..errors import DeadpanError, UsageError
from ..parties.events import Drew, Given, Opened, Received, Sent, Transfer
from ..parties.roles import client_role, server_role
from ..parties.simulation import Role
from ..protocol.conversation import VERSION, Hello, Query, Welcome
from ..protocol.core.keys import KeyRecord, Keys
from ..protocol.core.messages import M, decode
from ..protocol.crypto.entropy import Entropy
from ..protocol.plan.plan import Plan, PlanRecord
from ..protocol.suite import SUITES, Suite, find_suite
from ..recognition.card import Card
from .transcript import Transcript

RELEASES = {1: "deadpan 1.0.0"}
"""The last release that spoke each earlier version of the protocol."""


class View:
    """Remembers where one connection's events are in the file, so that none is held in memory."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self._places: dict[object, array] = defaultdict(partial(array, "Q"))

    def add(self, offset: int, event: Any) -> None:
        """File an event's place under each key by which a replay looks for it."""
        if isinstance(event, Transfer):
            self._places[Transfer].append(offset)
            self._places[type(event), event.kind].append(offset)
        elif isinstance(event, Drew | Given):
            self._places[type(event), event.stream if isinstance(event, Drew) else event.name].append(offset)
        elif isinstance(event, Opened):
            self._places[Opened].append(offset)

    def events(self, key: object) -> Iterator[Any]:
        """Read the events that were filed under a key, in order."""
        return self.transcript.at(self._places[key])

    def built_in_role(self, suite: Suite | None, labels: list[Any]) -> Role:
        """Rebuild the role of deadpan's own client or server. The client's answers go to `labels`."""
        path, name = self.transcript.path, self.transcript.view
        hello, welcome = self._first(Hello), self._first(Welcome)
        # A server's view may hold the greeting of an old client that it refused, and that does replay.
        spoke_it = name == "client" or bool(self._places[Sent, Welcome.__name__])
        if hello and hello.version != VERSION and spoke_it:
            release = RELEASES.get(hello.version, "a later deadpan")
            raise UsageError(
                f"{path} was recorded with protocol version {hello.version}, which this release no longer"
                f" speaks; {release} can replay it, and `deadpan inspect` still reads it"
            )
        try:
            if name == "client" and hello:
                return self._client_role(hello, welcome, suite, labels)
            if name == "server" and (given := next(self.events((Given, "plan")), None)):
                return self._server_role(
                    Plan.from_record(packing.convert(given.value, PlanRecord)), welcome, suite
                )
        except ValueError as error:
            raise UsageError(f"{path} cannot be replayed: {error}") from None
        raise UsageError(
            f"{path} is not a view of deadpan's own client or server;"
            f" pass the {name}'s role to deadpan.replay(path, role)"
        )

    def _client_role(
        self, hello: Hello, welcome: Welcome | None, suite: Suite | None, labels: list[Any]
    ) -> Role:
        keys = None
        if given := next(self.events((Given, "keys")), None):
            keys = Keys.from_record(packing.convert(given.value, KeyRecord), self.transcript.path)
        card = packing.unpack(welcome.card, Card) if welcome and welcome.card else None
        return partial(
            client_role,
            vectors=(event.value for event in self.events((Given, "input"))),
            suite=suite or find_suite(hello.suite),
            key_bits=hello.key_bits,
            keys=keys,
            counts=(decode(event.frame, Query).count for event in self.events((Sent, Query.__name__))),
            alternatives=[find_suite(name) for name in hello.alternatives],
            asking=hello.asking,
            on_answer=lambda answer: labels.append(card.decode(answer) if card else answer),
        )

    def _server_role(self, plan: Plan, welcome: Welcome | None, suite: Suite | None) -> Role:
        queries = len(self._places[Received, Query.__name__])
        if welcome is None:
            return partial(server_role, plan=plan, suites=[suite] if suite else SUITES.values(), queries=0)
        return partial(
            server_role,
            plan=plan,
            suites=[suite or find_suite(welcome.suite)],
            queries=queries,
            card=welcome.card,
            most_at_once=welcome.most_at_once,
        )

    def _first(self, kind: type[M]) -> M | None:
        for direction in (Sent, Received):
            with suppress(StopIteration, DeadpanError):
                return decode(next(self.events((direction, kind.__name__))).frame, kind)
        return None


class Recorded(Entropy):
    """Hands out again the randomness that a view recorded, one stream for each `split`."""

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

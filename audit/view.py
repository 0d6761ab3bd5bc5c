"""Reads one connection of a recorded view: its messages, its randomness, and the role that played it."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from .. import packing
from ..errors import DeadpanError, UsageError
from ..parties.events import Drew, Event, Failed, Given, Opened, Received, Sent, Transfer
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
        self._offsets: dict[object, array] = defaultdict(partial(array, "Q"))

    def add(self, offset: int, event: Event) -> None:
        """Index the event at this offset."""
        if isinstance(event, Transfer | Failed):
            self._offsets["turns"].append(offset)
        match event:
            case Transfer():
                self._offsets[type(event), event.kind].append(offset)
            case Drew():
                self._offsets[Drew, event.stream].append(offset)
            case Given():
                self._offsets[Given, event.name].append(offset)
            case Opened():
                self._offsets[Opened].append(offset)

    def turns(self) -> Iterator[Transfer | Failed]:
        """Yield the outcome of each send and each receive, in order."""
        return self._events("turns")

    def openings(self) -> Iterator[Opened]:
        """Yield all that the party opened, in order."""
        return self._events(Opened)

    def draws(self, stream: int) -> Iterator[Drew]:
        """Yield the randomness that the party drew from one stream, in order."""
        return self._events((Drew, stream))

    def given(self, name: str) -> Any:
        """Return the party's first input of this name, or None if it had none."""
        event = next(self._events((Given, name)), None)
        return None if event is None else event.value

    def built_in_role(self, suite: Suite | None, labels: list[Any]) -> Role:
        """Rebuild the role of deadpan's own client or server. The client's answers go to `labels`."""
        path, party = self.transcript.path, self.transcript.view
        hello, welcome = self._first_message(Hello), self._first_message(Welcome)
        # A server's view may hold the greeting of an old client that it refused, and that does replay.
        if hello is not None and (party == "client" or self._offsets[Sent, Welcome.__name__]):
            self._check_version(hello.version)
        try:
            if party == "client" and hello is not None:
                return self._client_role(hello, welcome, suite, labels)
            if party == "server" and (record := self.given("plan")) is not None:
                plan = Plan.from_record(packing.convert(record, PlanRecord))
                return self._server_role(plan, welcome, suite)
        except ValueError as error:
            raise UsageError(f"{path} cannot be replayed: {error}") from None
        raise UsageError(
            f"{path} is not a view of deadpan's own client or server;"
            f" pass the {party}'s role to deadpan.replay(path, role)"
        )

    def _check_version(self, version: int) -> None:
        if version != VERSION:
            release = RELEASES.get(version, "a later deadpan")
            raise UsageError(
                f"{self.transcript.path} was recorded with protocol version {version}, which this release"
                f" does not speak; {release} can replay it, and `deadpan inspect` still reads it"
            )

    def _client_role(
        self, hello: Hello, welcome: Welcome | None, suite: Suite | None, labels: list[Any]
    ) -> Role:
        keys = card = None
        if (record := self.given("keys")) is not None:
            keys = Keys.from_record(packing.convert(record, KeyRecord), self.transcript.path)
        if welcome is not None and welcome.card:
            card = packing.unpack(welcome.card, Card)
        return partial(
            client_role,
            vectors=(event.value for event in self._events((Given, "input"))),
            suite=suite or find_suite(hello.suite).cautious(hello.cautious),
            key_bits=hello.key_bits,
            keys=keys,
            counts=(decode(event.frame, Query).count for event in self._events((Sent, Query.__name__))),
            alternatives=[find_suite(name).cautious(hello.cautious) for name in hello.alternatives],
            asking=hello.asking,
            on_answer=lambda answer: labels.append(card.decode(answer) if card else answer),
        )

    def _server_role(self, plan: Plan, welcome: Welcome | None, suite: Suite | None) -> Role:
        if welcome is None:
            return partial(server_role, plan=plan, suites=[suite] if suite else SUITES.values(), queries=0)
        return partial(
            server_role,
            plan=plan,
            suites=[suite or find_suite(welcome.suite)],
            queries=len(self._offsets[Received, Query.__name__]),
            card=welcome.card,
            most_at_once=welcome.most_at_once,
        )

    def _first_message(self, kind: type[M]) -> M | None:
        """Return the first message of this type, or None if there is none or a refusal took its place."""
        for direction in (Sent, Received):
            event = next(self._events((direction, kind.__name__)), None)
            if event is not None:
                with suppress(DeadpanError):
                    return decode(event.frame, kind)
        return None

    def _events(self, key: object) -> Iterator[Any]:
        return self.transcript.events_at(self._offsets[key])


class RecordedEntropy(Entropy):
    """Hands out again the randomness that a view recorded, one stream for each `split`."""

    def __init__(self, view: View, streams: Iterator[int]) -> None:
        self._view, self._streams = view, streams
        self._draws = view.draws(next(streams))
        self._unread = bytearray()

    def read(self, size: int) -> bytes:
        while len(self._unread) < size:
            # Work done ahead may run past the recording. If such a value is ever sent, it shows.
            draw = next(self._draws, None)
            self._unread += draw.data if draw else super().read(size)
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def split(self) -> Entropy:
        return RecordedEntropy(self._view, self._streams)

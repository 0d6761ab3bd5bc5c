"""Runs a party again from its recorded view, and finds the first message that comes out differently."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from .. import errors, storage
from ..errors import DeadpanError, PeerFailure, UsageError
from ..parties.events import Failed, Given, Opened, Sent, Transfer
from ..protocol.core.actions import Receive, ReceiveAny
from ..protocol.core.machine import Machine, Outgoing, Request, senders
from ..protocol.core.messages import open_frame
from ..protocol.core.party import Observer, Party, Role
from ..protocol.core.runner import Port, drive
from ..protocol.suite import Suite
from .records import pack_value, unpack_value
from .transcript import Transcript
from .view import Recorded, View


@dataclass(frozen=True)
class Difference:
    """Where a replay first departs from its recording. `message` counts that connection's, from 1."""

    connection: int
    message: int
    state: str
    reason: str

    def __str__(self) -> str:
        where = f"connection {self.connection + 1}, " if self.connection else ""
        return f"{where}message {self.message}, in {self.state or 'main'}: {self.reason}"


@dataclass
class Replay:
    """What a replay found. There is no `difference` if it matched the recording."""

    party: str
    messages: int = 0
    """How many matched."""
    difference: Difference | None = None
    results: list[Any] = field(default_factory=list, repr=False)
    """The built-in client's labels, or what your own role returned."""
    notes: list[str] = field(default_factory=list)
    """Where the recorded run itself stopped early."""


def replay(path: storage.PathLike, role: Role | None = None, *, suite: Suite | None = None) -> Replay:
    """Run the party whose view the transcript holds again, and compare all that it sends and opens.

    Pass the party's `role` for a protocol of your own, or the `suite` if it is not built in.
    """
    transcript = Transcript(path)
    if transcript.view is None:
        raise UsageError(
            f"{path} holds only what crossed the wire; a replay also needs one party's inputs, keys and"
            " randomness, so record again with that party's view"
        )
    views: dict[int, View] = defaultdict(partial(View, transcript))
    turns: dict[int, array] = defaultdict(partial(array, "Q"))
    for offset, event in transcript.located():
        if event.party == transcript.view:
            views[event.connection].add(offset, event)
            if isinstance(event, Transfer | Failed):
                turns[event.connection].append(offset)
    if not views:
        raise UsageError(f"{path} {transcript.damage or 'ends'} before the {transcript.view} did anything")

    result = Replay(transcript.view)
    for number, view in views.items():
        run = _Rerun(view, transcript.at(turns[number]), result, own_role=role is not None)
        if reason := run.first_difference(role or view.built_in_role(suite, result.results)):
            result.difference = Difference(number, run.matched + 1, run.state, reason)
            break
    if transcript.damage:
        result.notes.append(f"the transcript {transcript.damage}")
    return result


class _Stopped(BaseException):
    """Ends a replay from inside, past any handler in the role. `reason` is None if nothing differed."""

    def __init__(self, reason: str | None) -> None:
        self.reason = reason


class _Rerun(Observer, Port):
    """Gives a machine what the party received, and checks what it sends and opens."""

    def __init__(
        self, view: View, turns: Iterator[Transfer | Failed], result: Replay, *, own_role: bool
    ) -> None:
        given: Given | None = next(view.events((Given, "peers")), None)
        peers = given.value if given and isinstance(given.value, list) else ()
        self.party = Party(result.party, Recorded(view, count()), self, peers=peers)
        self.matched, self.state = 0, ""
        self._result, self._own_role = result, own_role
        self._turns, self._openings = turns, view.events(Opened)
        self._whole = not (view.transcript.damage or view.transcript.failure)
        self._setback: str | None = None
        """The refusal or failure that the role is being handed."""
        self._unchecked = False
        """Whether the role has yet to take in the last message."""

    def first_difference(self, role: Role) -> str | None:
        """Run the role, and return how it first differs from the recording, if it does."""
        try:
            # Nothing here ever waits, so one turn runs it to the end.
            drive(Machine(self.party, role(self.party)), self).send(None)
        except StopIteration as done:
            return self._finished(done.value)
        except _Stopped as stopped:
            return stopped.reason
        except DeadpanError as error:
            if self._setback:
                return self._note(self._setback)
            following = next(self._turns, None)
            failed_too = (
                isinstance(following, Transfer) and following.refusal if following else not self._whole
            )
            return self._note(f"the run failed: {error}") if failed_too else f"the replay fails: {error}"

    def opened(self, name: str, values: Any) -> None:
        recorded = next(self._openings, None)
        if recorded and not _same_values(recorded.values, unpack_value(pack_value(values))):
            self.state = "/".join(self.party.path)
            raise _Stopped(f"the {self.party.name} opens other values as {name!r} than it did")

    async def send(self, frame: Outgoing) -> None:
        event = self._next(frame)
        if not isinstance(event, Sent) or (frame.peer, frame.kind.__name__) != (event.peer, event.kind):
            raise _Stopped(_mismatch(event, _describe(frame)))
        if frame.data != event.frame:
            raise _Stopped(_changed_fields(frame.data, event))

    async def receive(self, request: Receive | ReceiveAny) -> tuple[str, bytes]:
        event = self._next(request)
        if (
            isinstance(event, Sent)
            or event.peer not in senders(request)
            or event.kind != request.kind.__name__
        ):
            raise _Stopped(_mismatch(event, _describe(request)))
        self._setback = event.refusal
        return event.peer, event.frame

    def _next(self, request: Request) -> Transfer:
        self._count_match()
        self.state, self._setback = "/".join(self.party.path), None
        event = next(self._turns, None)
        if event is None:
            # A built-in party outlives a broken connection, so only the end mark tells of a user's role.
            if self._own_role and self._whole:
                raise _Stopped(f"the recording has ended, but the replay {_describe(request)}")
            raise _Stopped(self._note(self._stops_at(request)))
        if isinstance(event, Failed):
            self._setback = f"{self._stops_at(request)}: {event.reason}"
            raise _recorded_error(event)
        if isinstance(event, Sent) and event.refusal:
            raise _Stopped(self._note(event.refusal))
        self._unchecked = True
        return event

    def _finished(self, value: Any) -> str | None:
        self._count_match()
        if isinstance(event := next(self._turns, None), Transfer):
            return self._note(event.refusal) if event.refusal else _mismatch(event, "has finished")
        if self._own_role:
            self._result.results.append(value)
        return None

    def _count_match(self) -> None:
        if self._unchecked:
            self.matched += 1
            self._result.messages += 1
        self._unchecked = False

    def _stops_at(self, request: Request) -> str:
        return f"the recording stops where the {self.party.name} {_describe(request)}"

    def _note(self, text: str) -> None:
        self._result.notes.append(text)


def _same_values(recorded: Any, replayed: Any) -> bool:
    """Format 1 stored an array of Python integers as a list."""
    if isinstance(recorded, list) and isinstance(replayed, np.ndarray):
        replayed = replayed.tolist()
    return pack_value(recorded) == pack_value(replayed)


def _recorded_error(event: Failed) -> PeerFailure:
    kind = getattr(errors, event.kind, None)
    failure = (kind if isinstance(kind, type) and issubclass(kind, PeerFailure) else errors.PeerError)(
        event.reason
    )
    failure.peer = event.peer
    return failure


def _describe(request: Request) -> str:
    if isinstance(request, Outgoing):
        return f"sends {request.kind.__name__} to the {request.peer}"
    return f"awaits {request.kind.__name__} from {errors.listed(senders(request), 'or')}"


def _mismatch(event: Transfer, replayed: str) -> str:
    recorded = f"{event.kind} from the {event.sender} to the {event.receiver}"
    return f"the recording has {recorded}, but the replay {replayed}"


def _changed_fields(frame: bytes, event: Transfer) -> str:
    with suppress(ValueError):
        ours, theirs = open_frame(frame)[1], event.message()[1]
        if names := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            return f"{event.kind} differs in {', '.join(map(str, names))}"
    return f"{event.kind} differs"

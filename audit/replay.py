"""Runs a party again from its recorded view, and finds the first message that comes out differently."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from .. import errors, storage
from ..errors import DeadpanError, PeerFailure, UsageError
from ..parties.events import Failed, Sent, Transfer
from ..protocol.core.actions import Receive, ReceiveAny
from ..protocol.core.machine import Machine, Outgoing, Request, senders
from ..protocol.core.messages import open_frame
from ..protocol.core.party import Observer, Party, Role
from ..protocol.core.runner import Port, drive
from ..protocol.suite import Suite
from .records import pack_value, unpack_value
from .transcript import Transcript
from .view import RecordedEntropy, View


@dataclass(frozen=True)
class Difference:
    """Says where a replay first departs from its recording. `message` counts that connection's, from 1."""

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
    """How many messages matched."""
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
    for offset, event in transcript.read_with_offsets():
        if event.party == transcript.view:
            views[event.connection].add(offset, event)
    if not views:
        raise UsageError(f"{path} {transcript.damage or 'ends'} before the {transcript.view} did anything")

    result = Replay(transcript.view)
    for number, view in views.items():
        run = _Rerun(view, result, own_role=role is not None)
        reason = run.first_difference(role or view.built_in_role(suite, result.results))
        if reason is not None:
            result.difference = Difference(number, run.matched + 1, run.state, reason)
            break
    if result.difference and transcript.format == 1:
        result.notes.append(
            "deadpan 1.0.0 made this recording, and the built-in parts have changed since;"
            " if the role uses one, replay it with that release"
        )
    if transcript.damage:
        result.notes.append(f"the transcript {transcript.damage}")
    return result


class _Stopped(BaseException):
    """Ends a replay from inside, past any handler in the role. `reason` is None if nothing differed."""

    def __init__(self, reason: str | None) -> None:
        self.reason = reason


class _Rerun(Observer, Port):
    """Gives a machine what the party received, and checks what it sends and opens."""

    def __init__(self, view: View, result: Replay, *, own_role: bool) -> None:
        peers = view.given("peers")
        entropy = RecordedEntropy(view, streams=count())
        self.party = Party(result.party, entropy, self, peers=peers if isinstance(peers, list) else ())
        self.matched, self.state = 0, ""
        self._result, self._own_role = result, own_role
        self._turns, self._openings = view.turns(), view.openings()
        self._run_completed = not (view.transcript.damage or view.transcript.failure)
        self._pending_failure: str | None = None
        """The recorded refusal or failure that the role is being handed."""
        self._awaiting_match = False
        """Whether the last message is still uncounted. It counts once the role has gone on past it."""

    def first_difference(self, role: Role) -> str | None:
        """Run the role, and return how it first differs from the recording, if it does."""
        try:
            # Nothing here ever waits, so one turn runs it to the end.
            drive(Machine(self.party, role(self.party)), self).send(None)
        except StopIteration as done:
            return self._check_finish(done.value)
        except _Stopped as stopped:
            return stopped.reason
        except DeadpanError as error:
            if self._pending_failure:
                self._note(self._pending_failure)
            elif self._recording_fails_here():
                self._note(f"the run failed: {error}")
            else:
                return f"the replay fails: {error}"
        return None

    def opened(self, name: str, values: Any) -> None:
        recorded = next(self._openings, None)
        if recorded and not _same_values(recorded.values, unpack_value(pack_value(values))):
            self.state = "/".join(self.party.path)
            raise _Stopped(f"the {self.party.name} opens other values as {name!r} than it did")

    async def send(self, frame: Outgoing) -> None:
        event = self._next_turn(frame)
        if not isinstance(event, Sent) or (frame.peer, frame.kind.__name__) != (event.peer, event.kind):
            raise _Stopped(_mismatch(event, _describe(frame)))
        if frame.data != event.frame:
            raise _Stopped(_changed_fields(frame.data, event))

    async def receive(self, request: Receive | ReceiveAny) -> tuple[str, bytes]:
        event = self._next_turn(request)
        if (
            isinstance(event, Sent)
            or event.peer not in senders(request)
            or event.kind != request.kind.__name__
        ):
            raise _Stopped(_mismatch(event, _describe(request)))
        self._pending_failure = event.refusal
        return event.peer, event.frame

    def _next_turn(self, request: Request) -> Transfer:
        """Return the recorded message that stands where the role makes this request."""
        self._count_match()
        self.state = "/".join(self.party.path)
        self._pending_failure = None
        event = next(self._turns, None)
        if event is None:
            # A built-in party outlives a broken connection, so its recording may stop anywhere.
            if self._own_role and self._run_completed:
                raise _Stopped(f"the recording has ended, but the replay {_describe(request)}")
            self._note(self._stops_at(request))
            raise _Stopped(None)
        if isinstance(event, Failed):
            self._pending_failure = f"{self._stops_at(request)}: {event.reason}"
            raise _recorded_error(event)
        if isinstance(event, Sent) and event.refusal:
            self._note(event.refusal)
            raise _Stopped(None)
        self._awaiting_match = True
        return event

    def _check_finish(self, value: Any) -> str | None:
        """Return a difference if the role has finished and the recording goes on."""
        self._count_match()
        event = next(self._turns, None)
        if isinstance(event, Transfer):
            if not event.refusal:
                return _mismatch(event, "has finished")
            self._note(event.refusal)
        elif self._own_role:
            self._result.results.append(value)
        return None

    def _recording_fails_here(self) -> bool:
        following = next(self._turns, None)
        if following is None:
            return not self._run_completed
        return isinstance(following, Transfer) and following.refusal is not None

    def _count_match(self) -> None:
        if self._awaiting_match:
            self.matched += 1
            self._result.messages += 1
        self._awaiting_match = False

    def _stops_at(self, request: Request) -> str:
        return f"the recording stops where the {self.party.name} {_describe(request)}"

    def _note(self, text: str) -> None:
        self._result.notes.append(text)


def _same_values(recorded: Any, replayed: Any) -> bool:
    # Format 1 stored an array of Python integers as a list.
    if isinstance(recorded, list) and isinstance(replayed, np.ndarray):
        replayed = replayed.tolist()
    return pack_value(recorded) == pack_value(replayed)


def _recorded_error(event: Failed) -> PeerFailure:
    """Rebuild the error that was raised in the role."""
    kind = getattr(errors, event.kind, None)
    if not (isinstance(kind, type) and issubclass(kind, PeerFailure)):
        kind = errors.PeerError
    failure = kind(event.reason)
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
        _, replayed = open_frame(frame)
        _, recorded = event.message()
        names = [name for name in replayed | recorded if replayed.get(name) != recorded.get(name)]
        if names:
            return f"{event.kind} differs in {', '.join(map(str, names))}"
    return f"{event.kind} differs"

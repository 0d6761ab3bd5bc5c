"""Runs a party again from its recorded view, and finds the first message that comes out differently."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from .. import storage
from ..errors import DeadpanError, UsageError
from ..parties.events import Opened, Received, Sent, Transfer
from ..parties.simulation import Role
from ..protocol.core.machine import Done, Frame, Machine
from ..protocol.core.party import Observer, Party, Receive
from ..protocol.suite import Suite
from .records import pack_value, unpack_value
from .transcript import Transcript
from .view import Recorded, View


@dataclass(frozen=True)
class Difference:
    """`message` counts what the party sent and received on that connection, from 1."""

    connection: int
    message: int
    state: str
    reason: str

    def __str__(self) -> str:
        where = f"connection {self.connection + 1}, " * bool(self.connection)
        return f"{where}message {self.message}, in {self.state or 'main'}: {self.reason}"


@dataclass
class Replay:
    party: str
    messages: int = 0
    """How many matched."""
    difference: Difference | None = None
    results: list[Any] = field(default_factory=list, repr=False)
    """The built-in client's labels, or what your own role returned."""
    notes: list[str] = field(default_factory=list)
    """Where the recorded run itself stopped early."""


def replay(path: storage.PathLike, role: Role | None = None, *, suite: Suite | None = None) -> Replay:
    """Pass the party's `role` for a protocol of your own, or the `suite` if it is not built in."""
    transcript = Transcript(path)
    if transcript.view is None:
        raise UsageError(
            f"{path} holds only what crossed the wire; a replay also needs one party's inputs, keys and"
            " randomness, so record again with that party's view"
        )
    views: dict[int, View] = defaultdict(partial(View, transcript))
    for offset, event in transcript.located():
        if event.party == transcript.view:
            views[event.connection].add(offset, event)
    if not views:
        raise UsageError(f"{path} {transcript.damage or 'ends'} before the {transcript.view} did anything")

    result = Replay(transcript.view)
    for number, view in views.items():
        run = _Run(view, result, own_role=role is not None)
        if reason := run.first_difference(role or view.built_in_role(suite, result.results)):
            result.difference = Difference(number, run.matched + 1, "/".join(run.party.path), reason)
            break
    if transcript.damage:
        result.notes.append(f"the transcript {transcript.damage}")
    return result


class _Run(Observer):
    def __init__(self, view: View, result: Replay, *, own_role: bool) -> None:
        self.party = Party(result.party, Recorded(view, count()), self)
        self.matched = 0
        self._result, self._own_role = result, own_role
        self._transfers, self._openings = view.events(Transfer), view.events(Opened)
        self._whole = not (view.transcript.damage or view.transcript.failure)

    def opened(self, name: str, values: Any) -> None:
        recorded = next(self._openings, None)
        if recorded and pack_value(recorded.values) != pack_value(unpack_value(pack_value(values))):
            raise _OpenedDifferently(name)

    def first_difference(self, role: Role) -> str | None:
        machine = Machine(self.party, role(self.party))
        try:
            action = machine.advance()
            for event in self._transfers:
                if event.refusal:
                    return self._note(event.refusal)
                if reason := _mismatch(action, event):
                    return reason
                action = (
                    machine.advance() if isinstance(event, Sent) else machine.feed(event.peer, event.frame)
                )
                self.matched, self._result.messages = self.matched + 1, self._result.messages + 1
        except _OpenedDifferently as error:
            return f"the {self.party.name} opens other values as {str(error)!r} than it did"
        except DeadpanError as error:
            following = next(self._transfers, None)
            failed_too = following.refusal if following else not self._whole
            return self._note(f"the run failed: {error}") if failed_too else f"the replay fails: {error}"

        if isinstance(action, Done):
            self._result.results += [action.result] * self._own_role
            return None
        # A built-in party outlives a broken connection, so only the end mark tells of a user's role.
        if self._own_role and self._whole:
            return f"the recording has ended, but the replay {_describe(action)}"
        return self._note(f"the recording stops where the {self.party.name} {_describe(action)}")

    def _note(self, text: str) -> None:
        self._result.notes.append(text)


class _OpenedDifferently(Exception):
    pass


def _describe(action: Frame | Receive | Done) -> str:
    if isinstance(action, Done):
        return "has finished"
    verb = "sends {} to" if isinstance(action, Frame) else "awaits {} from"
    return f"{verb.format(action.kind.__name__)} the {action.peer}"


def _mismatch(action: Frame | Receive | Done, event: Sent | Received) -> str | None:
    sent = isinstance(event, Sent)
    if not isinstance(action, Frame if sent else Receive) or (action.peer, action.kind.__name__) != (
        event.peer,
        event.kind,
    ):
        recorded = f"{event.kind} from the {event.sender} to the {event.receiver}"
        return f"the recording has {recorded}, but the replay {_describe(action)}"
    if not isinstance(action, Frame) or action.data == event.frame:
        return None
    with suppress(ValueError):
        ours, theirs = storage.unpack(action.data, tuple[str, dict[str, Any]])[1], event.message()[1]
        if names := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            return f"{event.kind} differs in {', '.join(names)}"
    return f"{event.kind} differs"

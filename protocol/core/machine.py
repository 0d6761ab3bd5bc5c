"""A role's steps as an explicit state machine, with no I/O."""

import re
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ...errors import PeerError, PeerFailure, UsageError
from .actions import Action, Receive, ReceiveAny, Send, Steps
from .messages import Message, decode, encode, encode_checked, is_built_in
from .party import Party

T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class Outgoing:
    """A frame for `peer`: the `data` that carries a message of type `kind`."""

    peer: str
    kind: type[Message]
    data: bytes


@dataclass(frozen=True, repr=False)
class Done(Generic[T]):
    """The role has returned `result`."""

    result: T


Request = Outgoing | Receive | ReceiveAny
"""What a machine needs done before it can go on."""


class Machine(Generic[T]):
    """Runs one role a message at a time. Once it has failed, it stays failed.

    Call `advance` for the next frame to send. When it asks to `Receive`, `feed` it that frame. If the
    peer or its link fails instead, pass the error to `fail`, so that the role may catch it.
    """

    def __init__(self, party: Party, steps: Steps[T]) -> None:
        if not isinstance(steps, Generator):
            raise UsageError(
                f"the {party.name}'s role returned {type(steps).__name__}, not steps:"
                " a role is a generator, which sends and receives with `yield from`"
            )
        self.party, self._steps = party, steps
        self._last: Request | Done[T] | None = None
        self._failure: BaseException | None = None

    @property
    def state(self) -> str:
        """Where the role stands, such as `argmin/level-3/comparison/await-low-bits`."""
        if self._failure:
            return "failed"
        if self._last is None:
            return "start"
        if isinstance(self._last, Done):
            return "done"
        verb = "sent" if isinstance(self._last, Outgoing) else "await"
        dashed_name = re.sub("(?=[A-Z])", "-", self._last.kind.__name__).lower()
        return "/".join([*self.party.path, verb + dashed_name])

    def advance(self) -> Request | Done[T]:
        """Run the role up to its next request. A request to receive is repeated until it is met."""
        if isinstance(self._last, Receive | ReceiveAny | Done) and not self._failure:
            return self._last
        return self._resume(self._steps.send, None)

    def feed(self, peer: str, frame: bytes) -> Request | Done[T]:
        """Hand the role the frame that it awaits, and run it up to its next request."""
        return self._resume(self._deliver, peer, frame)

    def fail(self, failure: PeerFailure) -> Request | Done[T]:
        """Raise the failure inside the role. If the role catches it, return its next request."""
        return self._resume(self._throw, failure)

    def _resume(self, run: Callable[..., Any], *arguments: Any) -> Request | Done[T]:
        if self._failure:
            raise UsageError("this machine has failed and cannot go on") from self._failure
        try:
            self._last = self._next(run, arguments)
        except BaseException as error:
            self._failure = error
            self._steps.close()
            raise
        return self._last

    def _next(self, run: Callable[..., Any], arguments: tuple[Any, ...]) -> Request | Done[T]:
        try:
            action = run(*arguments)
        except StopIteration as done:
            self._check_no_steps_forgotten(finished=True)
            return Done(done.value)
        except (AttributeError, TypeError):
            # This is how steps fail when they are taken for the message that they would have received.
            self._check_no_steps_forgotten(finished=True)
            raise
        if not isinstance(action, Action):
            raise UsageError(
                f"the {self.party.name} yields a {type(action).__name__}: write `yield from`, not `yield`"
            )
        if self.party.unstarted:
            self._check_no_steps_forgotten(finished=False)
        return self._request_for(action)

    def _request_for(self, action: Action) -> Request:
        """Check the action's message type, and encode the message if it is one to send."""
        kind = type(action.message) if isinstance(action, Send) else action.kind
        if not (isinstance(kind, type) and issubclass(kind, Message)):
            name = getattr(kind, "__name__", kind)
            raise UsageError(f"the {self.party.name} can send and receive only a Message type, not {name!r}")
        is_custom = not is_built_in(kind)
        if is_custom:
            self.party.observer.customised(f"the message type {kind.__name__}")
        if not isinstance(action, Send):
            return action
        if is_custom and action.checked:
            return Outgoing(action.peer, kind, encode_checked(action.message, self.party.name))
        return Outgoing(action.peer, kind, encode(action.message))

    def _check_no_steps_forgotten(self, *, finished: bool) -> None:
        """Raise `UsageError` if the role has asked for steps that it can no longer run.

        Until the role has finished, steps that it still holds may yet be run, as a branch of `together`.
        """
        for method, reference in self.party.unstarted.values():
            was_dropped = reference() is None
            if finished or was_dropped:
                raise UsageError(f"the {self.party.name} calls `party.{method}(...)` without `yield from`")

    def _deliver(self, peer: str, frame: bytes) -> Any:
        due = self._last
        if not isinstance(due, Receive | ReceiveAny) or peer not in senders(due):
            raise PeerError(f"no message from the {peer} is due in state {self.state}", tell=peer)
        try:
            if len(frame) > due.limit:
                complaint = f"the {peer} sent {len(frame):,} bytes, too many for {due.kind.__name__}"
                raise PeerError(complaint, tell=peer)
            message = decode(frame, due.kind, peer)
        except PeerError as failure:
            failure.peer = peer
            return self._throw(failure)
        return self._steps.send(message if isinstance(due, Receive) else (peer, message))

    def _throw(self, failure: PeerFailure) -> Any:
        # A role that gives up on a peer may well drop the steps that it had prepared for it.
        self.party.unstarted.clear()
        return self._steps.throw(failure)


def senders(request: Receive | ReceiveAny) -> tuple[str, ...]:
    """Return the peers whose message would meet the request."""
    return (request.peer,) if isinstance(request, Receive) else request.peers

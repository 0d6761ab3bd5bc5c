"""A role's steps as an explicit state machine, with no I/O."""

import re
from dataclasses import dataclass
from typing import Generic, TypeVar

from ...errors import PeerError, UsageError
from .messages import Message, decode, encode
from .party import Party, Receive, Send, Steps

T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class Frame:
    peer: str
    kind: type[Message]
    data: bytes


@dataclass(frozen=True, repr=False)
class Done(Generic[T]):
    result: T


class Machine(Generic[T]):
    """Call `advance` for the next frame to send; when it asks to `Receive`, `feed` it that frame."""

    def __init__(self, party: Party, steps: Steps[T]) -> None:
        self._party, self._steps = party, steps
        self._last: Frame | Receive | Done[T] | None = None
        self._failure: BaseException | None = None

    @property
    def state(self) -> str:
        """Such as `argmin/level-3/comparison/await-low-bits`."""
        if self._failure:
            return "failed"
        match self._last:
            case None:
                return "start"
            case Done():
                return "done"
            case Frame(kind=kind) | Receive(kind=kind):
                verb = "await" if isinstance(self._last, Receive) else "sent"
                return "/".join([*self._party.path, verb + re.sub("(?=[A-Z])", "-", kind.__name__).lower()])

    def advance(self) -> Frame | Receive | Done[T]:
        if isinstance(self._last, Receive | Done) and not self._failure:
            return self._last
        return self._resume(None)

    def feed(self, peer: str, frame: bytes) -> Frame | Receive | Done[T]:
        return self._resume((peer, frame))

    def _resume(self, arrival: tuple[str, bytes] | None) -> Frame | Receive | Done[T]:
        if self._failure:
            raise UsageError("this machine has failed and cannot go on") from self._failure
        try:
            action = self._steps.send(arrival and self._accept(*arrival))
            is_send = isinstance(action, Send)
            self._last = (
                Frame(action.peer, type(action.message), encode(action.message)) if is_send else action
            )
        except StopIteration as done:
            self._last = Done(done.value)
        except BaseException as error:
            self._failure = error
            self._steps.close()
            raise
        return self._last

    def _accept(self, peer: str, frame: bytes) -> Message:
        expected = self._last
        if not isinstance(expected, Receive) or expected.peer != peer:
            raise PeerError(f"no message from the {peer} is due in state {self.state}")
        if len(frame) > expected.limit:
            raise PeerError(f"the {peer} sent {len(frame):,} bytes, too many for {expected.kind.__name__}")
        return decode(frame, expected.kind, peer)

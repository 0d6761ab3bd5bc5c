"""What a protocol's code can do: send, receive, draw randomness, and say what it is doing."""

import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from ...errors import PeerFailure, PeerTimeout, UsageError
from ..crypto.ciphertexts import Scheme
from ..crypto.entropy import Entropy
from ..crypto.randomness_pool import RandomnessPool
from .actions import Action, Deadline, Receive, ReceiveAny, Send, Steps
from .messages import OVERHEAD, M, Message

T = TypeVar("T")
P = ParamSpec("P")

__all__ = ["Observer", "Party", "Role", "Steps"]

Role = Callable[["Party"], Steps[Any]]
"""What one party does from start to end: a generator function that takes the `Party`."""


class Observer:
    """An observer is told what a party does. This base class ignores it all."""

    def entered(self, state: str) -> None:
        """Note that the party has moved to another phase."""

    def counted(self, operation: str, times: int) -> None:
        """Note that the party has done some cryptographic operations."""

    def opened(self, name: str, values: Any) -> None:
        """Note that the party has decrypted or opened some values."""

    def keyed(self, scheme: Scheme) -> None:
        """Note that the party now has a key, with which it can work out more from what it receives."""

    def interrupted(self, error: Exception) -> None:
        """Note that an error is about to end the phase that the party is in."""

    def customised(self, what: str) -> None:
        """Note that the party uses a message type or a part that belongs to no built-in private suite."""


def _must_be_run(
    method: Callable[Concatenate["Party", P], Steps[T]],
) -> Callable[Concatenate["Party", P], Steps[T]]:
    """Keep track of the method's steps until they start, so that a forgotten `yield from` shows."""

    @wraps(method)
    def tracked(party: "Party", *args: P.args, **options: P.kwargs) -> Steps[T]:
        def started() -> Steps[T]:
            party.unstarted.pop(token, None)
            return (yield from method(party, *args, **options))

        token, steps = object(), started()
        party.unstarted[token] = method.__name__, weakref.ref(steps)
        return steps

    return tracked


class Party:
    """One participant, as its role sees it. Every method that returns `Steps` is run with `yield from`.

    A send or a receive raises `PeerFailure` if the peer or its link fails, and a role may catch that.
    """

    name: str
    peers: tuple[str, ...]
    """The other parties' names, under `simulate` and `deadpan run`."""
    entropy: Entropy
    """The source of all its randomness."""
    exposed: bool
    """Whether its messages leave the process, which rules out toy keys, seeds and deviations."""

    def __init__(
        self,
        name: str,
        entropy: Entropy | None = None,
        observer: Observer | None = None,
        *,
        exposed: bool = False,
        peers: Iterable[str] = (),
    ) -> None:
        self.name, self.exposed, self.peers = name, exposed, tuple(peers)
        self.entropy = entropy or Entropy()
        self.observer = observer or Observer()
        self.pools: list[RandomnessPool] = []
        """The pools of precomputed randomness, which it refills while it waits."""
        self.substitutes: dict[type, type] = {}
        """Parts that this party alone replaces, when it deviates in a simulation."""
        self.unstarted: dict[object, tuple[str, weakref.ref]] = {}
        """Steps that were asked for and have not begun, each with the name of its method."""
        self.path: tuple[str, ...] = ()
        """The names of the phases that it is in, from the outermost."""

    @_must_be_run
    def send(self, peer: str, message: Message) -> Steps[None]:
        """Send a message to one peer."""
        yield Send(peer, message)

    @_must_be_run
    def receive(self, peer: str, kind: type[M], size: int = 0, *, timeout: float | None = None) -> Steps[M]:
        """Return the peer's next message, which must be a `kind`.

        A frame with much over `size` bytes of payload is refused unread. After `timeout` seconds with
        no message, `PeerTimeout` is raised.
        """
        if timeout is None:
            return (yield Receive(peer, kind, size + OVERHEAD))
        _, message = yield ReceiveAny((peer,), kind, size + OVERHEAD, Deadline(timeout), ordered=False)
        return message

    @_must_be_run
    def receive_any(
        self, peers: Iterable[str], kind: type[M], size: int = 0, *, timeout: float = math.inf
    ) -> Steps[tuple[str, M]]:
        """Wait for the first message from any of `peers`, and return its sender's name and the message.

        A peer that has finished counts as failed, so leave out those from whom nothing more is due.
        """
        if not (peers := _names(peers)):
            raise UsageError(f"the {self.name} must name at least one peer to receive from")
        return (yield ReceiveAny(peers, kind, size + OVERHEAD, Deadline(timeout)))

    @_must_be_run
    def broadcast(
        self, peers: Iterable[str], message: Message, *, at_least: int | None = None
    ) -> Steps[None]:
        """Send the same message to each of `peers`.

        With `at_least`, peers that have failed are left out while that many remain.
        """
        peers = _names(peers)
        failures_allowed = 0 if at_least is None else len(peers) - at_least
        for peer in peers:
            try:
                yield Send(peer, message)
            except PeerFailure:
                failures_allowed -= 1
                if failures_allowed < 0:
                    raise

    @_must_be_run
    def gather(
        self,
        peers: Iterable[str],
        kind: type[M],
        size: int = 0,
        *,
        timeout: float = math.inf,
        at_least: int | None = None,
    ) -> Steps[dict[str, M]]:
        """Return a message from each of `peers`, by name and in that order, whatever order they came in.

        With `at_least`, peers that fail or miss the `timeout` are left out while that many remain.
        """
        peers, deadline = _names(peers), Deadline(timeout)
        needed = len(peers) if at_least is None else at_least
        if needed > len(peers):
            raise UsageError(f"the {self.name} cannot gather {needed} messages from {len(peers)} peers")
        awaited = dict.fromkeys(peers)  # a set that keeps its order
        messages: dict[str, M] = {}
        limit = size + OVERHEAD
        while awaited:
            try:
                peer, message = yield ReceiveAny(tuple(awaited), kind, limit, deadline, ordered=False)
                messages[peer] = message
                del awaited[peer]
            except PeerTimeout:
                if len(messages) < needed:
                    raise
                break
            except PeerFailure as failure:
                if failure.peer is None or len(messages) + len(awaited) <= needed:
                    raise
                del awaited[failure.peer]
        return {peer: messages[peer] for peer in peers if peer in messages}

    def opened(self, name: str, values: T) -> T:
        """Declare values that the party has decrypted or opened, for its view, and return them."""
        self.observer.opened(name, values)
        return values

    def count(self, operation: str, times: int = 1) -> None:
        """Declare cryptographic work, for the costs and the audit."""
        self.observer.counted(operation, times)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Name the states inside the block. Costs and findings are reported under these names."""
        outer = self.path
        self._move((*outer, name))
        try:
            yield
        except Exception as error:
            # The role may catch this and go on. A role that is merely discarded reports nothing more.
            self.observer.interrupted(error)
            self._move(outer)
            raise
        self._move(outer)

    @_must_be_run
    def together(self, peer: str, branches: Sequence[Steps[Any]]) -> Steps[list[Any]]:
        """Run branches in lock step, so that they share their flights. The peer must do the same.

        Turns alternate between everything that the branches can send and everything they can receive.
        Branches may not share a garbled engine, whose two ends must work in one order. A failure in one
        branch ends them all.
        """
        outer = self.path
        sending = self.name < peer  # so that one end sends while the other receives
        results: list[Any] = [None] * len(branches)
        # Each unfinished branch has the action at which it was paused, and the phases that it was in.
        paused: dict[int, tuple[Action | None, tuple[str, ...]]]
        paused = dict.fromkeys(range(len(branches)), (None, outer))
        while paused:
            for index, (action, path) in list(paused.items()):
                self._move(path)
                try:
                    if action is None:
                        action = next(branches[index])
                    while isinstance(action, Send) == sending:
                        action = branches[index].send((yield action))
                    paused[index] = action, self.path
                except StopIteration as done:
                    results[index] = done.value
                    del paused[index]
                except PeerFailure:
                    self._move(outer)
                    raise
            sending = not sending
        self._move(outer)
        return results

    def _move(self, path: tuple[str, ...]) -> None:
        self.path = path
        self.observer.entered("/".join(path))


def _names(peers: Iterable[str]) -> tuple[str, ...]:
    return (peers,) if isinstance(peers, str) else tuple(dict.fromkeys(peers))

"""Machines that take turns with no event loop: the quickest way through many small runs."""

import math
import types
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple

from ...errors import Deadlock, LinkClosed, UsageError, listed
from .actions import Receive, ReceiveAny
from .machine import Machine, Outgoing, senders
from .messages import Refusal, encode
from .runner import Port, drive, first_cause, refusal_for

Tap = Callable[[str, Outgoing], bytes]
"""A function that takes a sender's name and each frame as it is sent, and returns the bytes to deliver."""

MAX_WAITS_NAMED = 8


def play(
    machines: Mapping[str, Machine], tap: Tap = lambda _, frame: frame.data, *, return_errors: bool = False
) -> dict[str, Any]:
    """Run the machines against each other, and return each one's result.

    Frames arrive in the order in which they were sent, and a deadline passes only when nobody can move.
    The error that set off a failure is raised, unless `return_errors` makes each party's its result.
    """
    scheduler = _Scheduler(machines, tap)
    scheduler.run()
    if scheduler.errors and not return_errors:
        raise first_cause(scheduler.errors.values())
    outcomes = scheduler.results | scheduler.errors
    return {name: outcomes[name] for name in machines}


class _Arrival(NamedTuple):
    number: int
    """Its place among all the arrivals of the run."""
    frame: bytes | None
    """None means that the sender has hung up."""


class _Scheduler:
    """Delivers one frame at a time, and runs the party that waits for it up to its next wait."""

    def __init__(self, machines: Mapping[str, Machine], tap: Tap) -> None:
        self.tap = tap
        self.now = 0.0
        self.results: dict[str, Any] = {}
        self.errors: dict[str, Exception] = {}
        self.in_transit: deque[tuple[str, str, bytes | None]] = deque()
        """Each frame's sender, receiver and bytes. None stands for hanging up."""
        self.ports = {name: _Port(name, self) for name in machines}
        self._machines = machines
        self._running = {name: drive(machine, self.ports[name]) for name, machine in machines.items()}

    def run(self) -> None:
        for name in self.ports:
            self._resume(name)
        arrivals = 0
        while self._running:
            if self.in_transit:
                sender, receiver, frame = self.in_transit.popleft()
                arrivals += 1
                port = self.ports[receiver]
                port.unread[sender].append(_Arrival(arrivals, frame))
                if receiver in self._running and sender in port.awaited:
                    self._resume(receiver)
            else:
                self._pass_next_deadline()

    def _pass_next_deadline(self) -> None:
        name = min(self._running, key=lambda name: self.ports[name].deadline)
        port = self.ports[name]
        if port.deadline == math.inf:
            self._end_in_deadlock()
            return
        self.now = max(self.now, port.deadline)
        port.timed_out = True
        self._resume(name)

    def _end_in_deadlock(self) -> None:
        waits = [
            f"the {name} waits for ever in state {self._machines[name].state},"
            f" for {listed(self.ports[name].awaited, 'or')}"
            for name in self._running
        ]
        for name, running in self._running.items():
            running.close()
            self.errors[name] = Deadlock(f"deadlock: {'; '.join(waits[:MAX_WAITS_NAMED])}")
        self._running.clear()

    def _resume(self, name: str) -> None:
        """Run a party until it waits. If it ends instead, keep its outcome and hang up on the others."""
        try:
            self._running[name].send(None)
            return
        except StopIteration as done:
            self.results[name] = done.value
        except Exception as error:
            self.errors[name] = error
            for peer in self.ports[name].linked:
                if refusal := refusal_for(peer, error):
                    self.ports[name].post(Outgoing(peer, Refusal, encode(refusal)))
        del self._running[name]
        self.in_transit.extend((name, peer, None) for peer in self._running)


class _Port(Port):
    def __init__(self, name: str, scheduler: _Scheduler) -> None:
        self._name, self._scheduler = name, scheduler
        self.unread: dict[str, deque[_Arrival]] = defaultdict(deque)
        """What has come from each sender."""
        self.linked: dict[str, None] = {}
        """The peers that it has sent to or waited for, in order."""
        self.awaited: tuple[str, ...] = ()
        self.deadline = math.inf
        self.timed_out = False

    async def send(self, frame: Outgoing) -> None:
        self._link(frame.peer)
        self.post(frame)

    def post(self, frame: Outgoing) -> None:
        self._scheduler.in_transit.append((self._name, frame.peer, self._scheduler.tap(self._name, frame)))

    async def receive(self, request: Receive | ReceiveAny) -> tuple[str, bytes]:
        self.awaited = senders(request)
        self.deadline, self.timed_out = math.inf, False
        if isinstance(request, ReceiveAny):
            self.deadline = request.deadline.end(self._scheduler.now)
        for peer in self.awaited:
            self._link(peer)
        while not (ready := [peer for peer in self.awaited if self.unread[peer]]):
            if self.timed_out and isinstance(request, ReceiveAny):
                raise request.timed_out()
            await _pause()
        peer = min(ready, key=lambda peer: self.unread[peer][0].number)
        frame = self.unread[peer][0].frame
        if frame is None:
            failure = LinkClosed(f"the {peer} has left")
            failure.peer = peer
            raise failure
        self.unread[peer].popleft()
        return peer, frame

    def _link(self, peer: str) -> None:
        if peer == self._name or peer not in self._scheduler.ports:
            raise UsageError(f"the {self._name} has no link to {peer!r}")
        self.linked[peer] = None


@types.coroutine
def _pause() -> Generator[None, None, None]:
    """Hand the turn back to the scheduler."""
    yield

"""Machines that take turns with no event loop: the quickest way through many small runs."""

import math
import types
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Mapping
from typing import Any

from ...errors import Deadlock, LinkClosed, UsageError, listed
from .actions import Receive, ReceiveAny
from .machine import Machine, Outgoing, senders
from .messages import Refusal, encode
from .runner import Port, drive, first_cause, refusal_for

Tap = Callable[[str, Outgoing], bytes]
"""Sees each frame as it is sent, after its sender's name, and returns the bytes to deliver."""


def play(
    machines: Mapping[str, Machine], tap: Tap = lambda _, frame: frame.data, *, return_errors: bool = False
) -> dict[str, Any]:
    """Run the machines against each other, and return each one's result.

    Frames arrive in the order in which they were sent, and a deadline passes only when nobody can move.
    The error that set off a failure is raised, unless `return_errors` makes each party's its result.
    """
    table = _Table(machines, tap)
    table.run()
    if table.errors and not return_errors:
        raise first_cause(table.errors.values())
    outcomes = table.results | table.errors
    return {name: outcomes[name] for name in machines}


class _Table:
    def __init__(self, machines: Mapping[str, Machine], tap: Tap) -> None:
        self.tap, self.now = tap, 0.0
        self.results: dict[str, Any] = {}
        self.errors: dict[str, Exception] = {}
        self.in_transit: deque[tuple[str, str, bytes | None]] = deque()
        """Each frame's sender, receiver and bytes. None stands for hanging up."""
        self.seats = {name: _Seat(name, self) for name in machines}
        self._machines = machines
        self._running = {name: drive(machine, self.seats[name]) for name, machine in machines.items()}

    def run(self) -> None:
        for name in self.seats:
            self._resume(name)
        arrivals = 0
        while self._running:
            if self.in_transit:
                sender, receiver, frame = self.in_transit.popleft()
                arrivals += 1
                seat = self.seats[receiver]
                seat.unread[sender].append((arrivals, frame))
                if receiver in self._running and sender in seat.awaited:
                    self._resume(receiver)
            else:
                self._pass_time()

    def _pass_time(self) -> None:
        name = min(self._running, key=lambda name: self.seats[name].deadline)
        if self.seats[name].deadline < math.inf:
            self.now = max(self.now, self.seats[name].deadline)
            self.seats[name].timed_out = True
            self._resume(name)
            return
        waits = [
            f"the {name} waits for ever in state {self._machines[name].state},"
            f" for {listed(self.seats[name].awaited, 'or')}"
            for name in self._running
        ]
        for name, running in self._running.items():
            running.close()
            self.errors[name] = Deadlock(f"deadlock: {'; '.join(waits[:8])}")
        self._running.clear()

    def _resume(self, name: str) -> None:
        try:
            self._running[name].send(None)
            return
        except StopIteration as done:
            self.results[name] = done.value
        except Exception as error:
            self.errors[name] = error
            for peer in self.seats[name].met:
                if refusal := refusal_for(peer, error):
                    self.seats[name].post(Outgoing(peer, Refusal, encode(refusal)))
        del self._running[name]
        self.in_transit.extend((name, peer, None) for peer in self._running)


class _Seat(Port):
    def __init__(self, name: str, table: _Table) -> None:
        self._name, self._table = name, table
        self.unread: dict[str, deque[tuple[int, bytes | None]]] = defaultdict(deque)
        """By sender: each frame after its place in the order of arrival."""
        self.met: dict[str, None] = {}
        """The peers that it has sent to or waited for."""
        self.awaited: tuple[str, ...] = ()
        self.deadline, self.timed_out = math.inf, False

    async def send(self, frame: Outgoing) -> None:
        self._meet(frame.peer)
        self.post(frame)

    def post(self, frame: Outgoing) -> None:
        self._table.in_transit.append((self._name, frame.peer, self._table.tap(self._name, frame)))

    async def receive(self, request: Receive | ReceiveAny) -> tuple[str, bytes]:
        self.awaited, self.timed_out = senders(request), False
        self.deadline = request.deadline.end(self._table.now) if isinstance(request, ReceiveAny) else math.inf
        for peer in self.awaited:
            self._meet(peer)
        while not (there := [(self.unread[peer][0], peer) for peer in self.awaited if self.unread[peer]]):
            if self.timed_out and isinstance(request, ReceiveAny):
                raise request.timed_out()
            await _pause()
        (_, frame), peer = min(there)
        if frame is None:
            failure = LinkClosed(f"the {peer} has left")
            failure.peer = peer
            raise failure
        self.unread[peer].popleft()
        return peer, frame

    def _meet(self, peer: str) -> None:
        if peer == self._name or peer not in self._table.seats:
            raise UsageError(f"the {self._name} has no link to {peer!r}")
        self.met[peer] = None


@types.coroutine
def _pause() -> Generator[None, None, None]:
    """Hand the turn back to the table."""
    yield

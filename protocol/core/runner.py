"""The one loop that drives a machine, whether over sockets, from a recording or beside other machines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from ...errors import (
    CheatDetected,
    Deadlock,
    DeadpanError,
    LinkClosed,
    LinkError,
    PeerError,
    PeerFailure,
    Refused,
)
from .actions import Receive, ReceiveAny
from .machine import Done, Machine, Outgoing
from .messages import MAX_REASON, Refusal

T = TypeVar("T")


class Port(ABC):
    """Does the input and output of one machine.

    A `PeerFailure` from `send` or `receive` is raised inside the role.
    """

    async def step(self, work: Callable[[], T]) -> T:
        """Run the role's own code, from one request up to the next."""
        return work()

    @abstractmethod
    async def send(self, frame: Outgoing) -> None:
        """Send a frame to its peer."""

    @abstractmethod
    async def receive(self, request: Receive | ReceiveAny) -> tuple[str, bytes]:
        """Wait for the frame that meets the request, and return its sender's name and the frame."""

    def failed(self, failure: PeerFailure) -> None:  # noqa: B027
        """Take note of a failure, just before it is raised inside the role."""


async def drive(machine: Machine[T], port: Port) -> T:
    """Run the machine to its end and return its result. This needs an event loop only if the port does."""
    request = await port.step(machine.advance)
    while not isinstance(request, Done):
        try:
            if isinstance(request, Outgoing):
                await port.send(request)
                resume = machine.advance
            else:
                resume = partial(machine.feed, *await port.receive(request))
        except Deadlock:
            raise
        except PeerFailure as failure:
            port.failed(failure)
            resume = partial(machine.fail, failure)
        request = await port.step(resume)
    return request.result


def refusal_for(peer: str, error: BaseException) -> Refusal | None:
    """Return what a party that stops with `error` tells `peer` before it hangs up, if anything."""
    if not isinstance(error, PeerError) or isinstance(error, Refused):
        return None
    if error.tell == peer:
        return Refusal(str(error)[:MAX_REASON])
    if isinstance(error, CheatDetected):
        return Refusal("a message failed a check against cheating")
    return Refusal("a message did not follow the protocol")


def first_cause(errors: Iterable[BaseException]) -> BaseException:
    """Of several parties' errors, return the likeliest cause of the rest."""
    # One party's failure makes its peers see a refusal or a closed link, so those are the least likely.
    least_likely_first = [LinkClosed, LinkError, Refused, PeerError, DeadpanError, BaseException]

    def likelihood(error: BaseException) -> int:
        return next(rank for rank, kind in enumerate(least_likely_first) if isinstance(error, kind))

    return max(errors, key=likelihood)

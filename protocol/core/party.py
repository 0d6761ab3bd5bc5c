"""What a protocol's code can do: send, receive, draw randomness, and say what it is doing."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from ..crypto.ciphertexts import Scheme
from ..crypto.entropy import Entropy
from ..crypto.stock import Stock
from .messages import OVERHEAD, M, Message

T = TypeVar("T")


@dataclass(frozen=True)
class Send:
    peer: str
    message: Message


@dataclass(frozen=True)
class Receive:
    peer: str
    kind: type[Message]
    limit: int


Steps = Generator[Send | Receive, Any, T]
"""One role's side of a protocol. Compose them with `yield from`."""
Role = Callable[["Party"], Steps[Any]]
"""What one party does from start to end: a generator function that takes the `Party`."""


class Observer:
    """Is told what a party does. This one ignores it all."""

    def entered(self, state: str) -> None:
        pass

    def counted(self, operation: str, times: int) -> None:
        pass

    def opened(self, name: str, values: Any) -> None:
        pass

    def keyed(self, scheme: Scheme) -> None:
        """The party now has a key, with which it can work out more from what it receives."""


class Party:
    """`exposed` says that its messages leave the process, which rules out toy keys."""

    def __init__(
        self,
        name: str,
        entropy: Entropy | None = None,
        observer: Observer | None = None,
        *,
        exposed: bool = False,
    ) -> None:
        self.name, self.exposed = name, exposed
        self.entropy = entropy or Entropy()
        self.observer = observer or Observer()
        self.stocks: list[Stock] = []
        self.substitutes: dict[type, type] = {}
        """Parts that this party alone replaces, when it deviates in a simulation."""
        self.path: tuple[str, ...] = ()

    def send(self, peer: str, message: Message) -> Steps[None]:
        yield Send(peer, message)

    def receive(self, peer: str, kind: type[M], size: int = 0) -> Steps[M]:
        """A frame with much over `size` bytes of payload is refused unread."""
        return (yield Receive(peer, kind, size + OVERHEAD))

    def opened(self, name: str, values: T) -> T:
        """Everything that a party decrypts or opens passes through here, so that its view is known."""
        self.observer.opened(name, values)
        return values

    def count(self, operation: str, times: int = 1) -> None:
        self.observer.counted(operation, times)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Names the states inside the block. Costs and findings are reported under these names."""
        outer = self.path
        self.move((*outer, name))
        yield
        self.move(outer)

    def move(self, path: tuple[str, ...]) -> None:
        self.path = path
        self.observer.entered("/".join(path))

    def together(self, peer: str, branches: Sequence[Steps[Any]]) -> Steps[list[Any]]:
        """Run branches in lock step, so that they share their flights. The peer must do the same.

        Turns alternate between everything that the branches can send and everything they can receive.
        Branches may not share a garbled engine, whose two ends must work in one order.
        """
        outer, turn = self.path, Send if self.name < peer else Receive
        results: list[Any] = [None] * len(branches)
        waiting: dict[int, tuple[Send | Receive | None, tuple[str, ...]]]
        waiting = dict.fromkeys(range(len(branches)), (None, outer))
        while waiting:
            for index, (action, path) in list(waiting.items()):
                self.move(path)
                try:
                    action = action or next(branches[index])
                    while isinstance(action, turn):
                        action = branches[index].send((yield action))
                    waiting[index] = action, self.path
                except StopIteration as done:
                    results[index] = done.value
                    del waiting[index]
            turn = Receive if turn is Send else Send
        self.move(outer)
        return results

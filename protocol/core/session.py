"""One end of a two-party connection, and the parts that live as long as it does."""

from collections.abc import Mapping
from typing import TypeVar

from .keys import DEFAULT_KEY_BITS, Keys, check_key_bits
from .messages import M, Message, is_built_in
from .party import Party, Steps

P = TypeVar("P", bound="Part")


class Session:
    """One end of a two-party connection, which holds the parts that the connection uses.

    The client's end has the keys and gets the answer, and the server's end has the model. Both ask for
    the same parts in the same order, then run `setup`. `substitutes` swaps a part for a subclass of it
    wherever it is used. Without `keys`, the client makes new ones for this connection.

    By default, a party is `serving` if its name is "server", and its `peer` is "client" or "server".
    """

    def __init__(
        self,
        party: Party,
        *,
        peer: str | None = None,
        serving: bool | None = None,
        keys: Keys | None = None,
        key_bits: int = DEFAULT_KEY_BITS,
        substitutes: "Mapping[type[Part], type[Part]] | None" = None,
    ) -> None:
        self.party, self.keys = party, keys
        self.serving = party.name == "server" if serving is None else serving
        self.peer = peer or ("client" if self.serving else "server")
        self.key_bits = keys.bits if keys else key_bits
        check_key_bits(self.key_bits, exposed=party.exposed)
        self._substitutes = {**(substitutes or {}), **party.substitutes}
        self._parts: dict[type[Part], Part] = {}
        self._unready: list[Part] = []

    def part(self, kind: type[P]) -> P:
        """Return this connection's one instance of a part, which is made on first use."""
        if kind not in self._parts:
            chosen = self._substitutes.get(kind, kind)
            if not is_built_in(chosen):
                self.party.observer.customised(f"the part {chosen.__name__}")
            self._parts[kind] = chosen(self)
            self._unready.append(self._parts[kind])
        return self._parts[kind]  # pyright: ignore[reportReturnType]

    def setup(self) -> Steps[None]:
        """Run the set-up of every part that was asked for since the last call."""
        parts, self._unready = self._unready, []
        with self.party.phase("setup"):
            yield from self.party.together(self.peer, [part.setup() for part in parts])


class Part:
    """A subprotocol or an engine. It asks for the parts that it builds on in `__init__`."""

    def __init__(self, session: Session) -> None:
        self.session, self.party, self.serving = session, session.party, session.serving

    def setup(self) -> Steps[None]:
        """Prepare the part, once for each connection.

        All parts are set up at the same time, so this must not rely on another's set-up.
        """
        yield from ()

    def send(self, message: Message) -> Steps[None]:
        """Send a message to the session's peer."""
        return self.party.send(self.session.peer, message)

    def receive(self, kind: type[M], size: int = 0) -> Steps[M]:
        """Return the peer's next message, which must be a `kind` with about `size` bytes at most."""
        return self.party.receive(self.session.peer, kind, size)


def batches(count: int, size: int) -> list[slice]:
    """Cut a long vector into slices of `size`, so that frames stay small and the two parties overlap."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]

"""What an operation asks of a selection engine. Each engine turns that into bytes and flights."""

from dataclasses import dataclass
from typing import NamedTuple


class Comparisons(NamedTuple):
    """Comparisons of so many `pairs` of `bits`-bit numbers, in `levels` that wait for each other."""

    pairs: int
    bits: int
    moved_bits: int = 0
    """How many bits each comparison then selects from its two numbers."""
    levels: int = 1
    in_circuit: bool = True
    """Whether a circuit makes them too. It may have a cheaper way, such as reading the sign bit."""


class Work(NamedTuple):
    """The work of one operation.

    A circuit pays for the comparisons and the AND `gates`, and Paillier for the comparisons and `products`.
    """

    comparisons: tuple[Comparisons, ...] = ()
    gates: int = 0
    products: int = 0


@dataclass
class Estimate:
    """The cost of one input on a connection that is set up.

    `memory` is the bytes that a party holds. `ciphertexts` counts public-key ciphertexts, each of
    which takes far longer to make than its bytes suggest.
    """

    bytes: int = 0
    flights: int = 0
    memory: int = 0
    ciphertexts: int = 0
    shared_memory: int = 0
    """The part of `memory` that further inputs of a batch do not add to."""

    def send(self, size: int, ciphertexts: int = 0) -> None:
        """Count bytes from the client to the server."""
        self._carry(size, ciphertexts, sending=True)

    def receive(self, size: int, ciphertexts: int = 0) -> None:
        """Count bytes from the server to the client."""
        self._carry(size, ciphertexts, sending=False)

    def _carry(self, size: int, ciphertexts: int, *, sending: bool) -> None:
        self.bytes += size
        self.ciphertexts += ciphertexts
        # The client speaks first, so the odd flights are its own.
        client_spoke_last = self.flights % 2 == 1
        if size > 0 and sending != client_spoke_last:
            self.flights += 1

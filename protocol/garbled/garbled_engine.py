"""Selection in a garbled circuit. Once the inputs are in, everything flows from the server in one flight."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arithmetic import ceil_div
from ..core.party import Steps
from ..core.session import Session, batches
from ..crypto import words
from ..crypto.labels import LABEL
from ..plan.node import Width
from ..plan.work import Estimate, Work
from ..selection.engine import Known, Numbers, SelectionEngine, checked
from . import circuits
from .circuits import Wires
from .garbling import Gates
from .half_gates import GATE_BYTES
from .ot_extension import OtExtension

LANES_IN_CACHE = 2048
COMPARATOR_BYTES = 150
"""The memory that each comparator of a sorting network takes while the network is built."""


class ClientValues(NamedTuple):
    """A vector of the client's unsigned numbers. The server's `values` are not read."""

    values: np.ndarray | None
    length: int
    bits: int


class GarbledEngine(SelectionEngine):
    """Holds each number as wires. The server garbles, and the client evaluates."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.ot, self.gates = session.part(OtExtension), session.part(Gates)

    def transfer(self, vectors: Sequence[ClientValues]) -> Steps[list[Numbers]]:
        """Put several vectors of the client's on wires, in one flight."""
        sizes = [vector.length * vector.bits for vector in vectors]
        if self.serving:
            labels = yield from self.ot.server(sum(sizes))
        else:
            own = [words.to_bits(np.asarray(vector.values), vector.bits).ravel() for vector in vectors]
            labels = yield from self.ot.client(np.concatenate(own))
        parts = np.split(labels, 2 * np.cumsum(sizes)[:-1])
        return [numbers(part.reshape(vector.bits, -1)) for part, vector in zip(parts, vectors, strict=True)]

    def add_share(self, clients: Numbers, share: np.ndarray) -> Steps[Numbers]:
        """Add the server's share to the wires of the client's, in place and modulo 2^bits."""
        for batch in batches(len(clients), LANES_IN_CACHE):
            servers = self.gates.constant(words.to_bits(share[batch], clients.bits))
            wires(clients[batch])[:] = yield from circuits.add(self.gates, wires(clients[batch]), servers)
        yield from self.gates.flush()
        return clients

    def from_client(self, values: Known, count: int, bits: int) -> Steps[Numbers]:
        own = None if self.serving else checked(values, count, bits)
        (transferred,) = yield from self.transfer([ClientValues(own, count, bits)])
        return transferred

    def from_server(self, values: Known, count: int, bits: int) -> Numbers:
        if not self.serving:
            return numbers(self.gates.constant(np.broadcast_to(0, (bits, count))))
        return numbers(self.gates.constant(words.to_bits(checked(values, count, bits), bits)))

    def less(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        bit = yield from circuits.less(self.gates, wires(a), wires(b))
        yield from self.gates.flush()
        return numbers(bit[None])

    def least(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        lesser = Numbers(np.empty(a.lanes.shape, LABEL), a.bits)
        for batch in batches(len(a), LANES_IN_CACHE):
            x, y = wires(a[batch]), wires(b[batch])
            below = yield from circuits.less(self.gates, x, y)
            wires(lesser[batch])[:] = yield from circuits.choose(self.gates, below, x, y)
        yield from self.gates.flush()
        return lesser

    def order(self, a: Numbers, b: Numbers) -> Steps[tuple[Numbers, Numbers]]:
        lesser = yield from self.least(a, b)
        # The lesser is one of the two, so taking it out of their XOR leaves the other.
        greater = wires(a) ^ wires(b)
        greater ^= wires(lesser)
        return lesser, numbers(greater)

    def add(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        wide_a, wide_b = circuits.resized(wires(a), a.bits + 1), circuits.resized(wires(b), a.bits + 1)
        return self.run(circuits.add(self.gates, wide_a, wide_b))

    def flip(self, x: Numbers) -> Numbers:
        return numbers(self.gates.not_(wires(x)))

    def join(self, high: Numbers, low: Numbers) -> Numbers:
        return numbers(np.concatenate([wires(low), wires(high)]))

    def low(self, x: Numbers, bits: int) -> Steps[Numbers]:
        yield from ()
        return numbers(circuits.extended(wires(x), bits, signed=False))

    def is_negative(self, x: Numbers) -> Steps[Numbers]:
        yield from ()
        return numbers(self.gates.not_(wires(x)[-1:]))

    def rebased(self, x: Numbers, source: Width, target: Width) -> Numbers:
        """Change the width. A value that does not fit wraps, so an unsigned `target` gives two's complement.

        A signed value is held with 2^(bits − 1) added, which is two's complement with the top bit negated.
        """
        if source == target:
            return x
        bits_below_sign = source.bits - 1 if source.signed else source.bits
        if not target.signed and target.bits <= bits_below_sign:
            return numbers(wires(x)[: target.bits])
        out = circuits.resized(wires(x), target.bits)
        if source.signed:
            out[bits_below_sign:] = self.gates.not_(wires(x)[bits_below_sign])
        if target.signed:
            out[-1] = self.gates.not_(out[-1])
        return numbers(out)

    def reveal(self, x: Numbers, bits: int | None = None) -> Steps[list[int]]:
        opened = yield from self.gates.reveal(wires(x)[:bits])
        return [] if opened is None else words.from_bits(opened)

    def run(self, circuit: Steps[Wires]) -> Steps[Numbers]:
        """Run one of `circuits` to its end."""
        result = yield from circuit
        yield from self.gates.flush()
        return numbers(result)

    def estimate(self, total: Estimate, work: Work) -> None:
        """Add the cost of this work in the circuit."""
        gates = work.gates
        for count, bits, moved_bits, levels, in_circuit in work.comparisons:
            if in_circuit:
                gates += count * (circuits.less_gates(ceil_div(count, levels), bits) + moved_bits)
            if levels > 1:
                total.memory += COMPARATOR_BYTES * count
                total.shared_memory += COMPARATOR_BYTES * count
        total.receive(GATE_BYTES * gates)


def wires(x: Numbers) -> Wires:
    """Return the same labels in the form that circuits.py takes."""
    return x.lanes.view(np.uint64)


def numbers(x: Wires) -> Numbers:
    """Return the same labels in the form that a selection engine takes."""
    return Numbers(x.view(LABEL), len(x))

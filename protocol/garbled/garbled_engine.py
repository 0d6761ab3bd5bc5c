"""Selection in a garbled circuit. Once the inputs are in, everything flows from the server in one flight."""

from collections.abc import Sequence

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
from .garbling import GATE_BYTES, Gates
from .ot_extension import OtExtension

LANES_IN_CACHE = 2048
COMPARATOR_BYTES = 150
"""The memory that building a sorting network takes."""


class GarbledEngine(SelectionEngine):
    """Holds each number as wires. The server garbles, and the client evaluates."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.ot, self.gates = session.part(OtExtension), session.part(Gates)

    def transfer(self, vectors: Sequence[tuple[np.ndarray | None, int, int]]) -> Steps[list[Numbers]]:
        """Put several vectors of the client's on wires in one go. Each is (values, count, bits)."""
        sizes = [count * bits for _, count, bits in vectors]
        if self.serving:
            labels = yield from self.ot.server(sum(sizes))
        else:
            own = [words.to_bits(values, bits).ravel() for values, _, bits in vectors if values is not None]
            labels = yield from self.ot.client(np.concatenate(own))
        parts = np.split(labels, 2 * np.cumsum(sizes)[:-1])
        return [numbers(part.reshape(bits, -1)) for part, (_, _, bits) in zip(parts, vectors, strict=True)]

    def add_share(self, clients: Numbers, share: np.ndarray) -> Steps[Numbers]:
        """Add the server's share to the client's, modulo 2^bits. A share cannot be cut or widened alone."""
        for batch in batches(len(clients), LANES_IN_CACHE):
            servers = self.gates.constant(words.to_bits(share[batch], clients.bits))
            wires(clients[batch])[:] = yield from circuits.add(self.gates, wires(clients[batch]), servers)
        yield from self.gates.flush()
        return clients

    def from_client(self, values: Known, count: int, bits: int) -> Steps[Numbers]:
        return (
            yield from self.transfer([(None if self.serving else checked(values, count, bits), count, bits)])
        )[0]

    def from_server(self, values: Known, count: int, bits: int) -> Numbers:
        own = (
            words.to_bits(checked(values, count, bits), bits)
            if self.serving
            else np.broadcast_to(0, (bits, count))
        )
        return numbers(self.gates.constant(own))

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
        greater = wires(a) ^ wires(b)
        greater ^= wires(lesser)
        return lesser, numbers(greater)

    def add(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        return self.run(circuits.add(self.gates, *(circuits.resized(wires(x), a.bits + 1) for x in (a, b))))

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
        """A value that does not fit wraps, so an unsigned `target` gives two's complement."""
        if source == target:
            return x
        if not target.signed and target.bits <= source.bits - source.signed:
            return numbers(wires(x)[: target.bits])
        out = circuits.resized(wires(x), target.bits)
        if source.signed:
            out[source.bits - 1 :] = self.gates.not_(wires(x)[source.bits - 1])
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
    """The same labels, as `circuits` take them."""
    return x.lanes.view(np.uint64)


def numbers(x: Wires) -> Numbers:
    """The inverse of `wires`."""
    return Numbers(x.view(LABEL), len(x))

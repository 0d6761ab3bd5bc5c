"""Selection in a garbled circuit. Once the inputs are in, everything flows from the server in one flight."""

import numpy as np

from ...errors import UsageError
from ..core.party import Steps
from ..core.session import Session, batches
from ..crypto import words
from ..crypto.labels import LABEL
from ..selection.engine import Known, Numbers, SelectionEngine, checked
from ..selection.scores import Scores, Shares
from . import circuits
from .circuits import Wires
from .garbling import Gates
from .ot_extension import OtExtension

LANES_IN_CACHE = 4096


class GarbledEngine(SelectionEngine):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.ot, self.gates = session.part(OtExtension), session.part(Gates)

    def load(self, scores: Scores) -> Steps[Numbers]:
        """Shares are added inside the circuit: one cannot be cut or widened on its own."""
        if not isinstance(scores, Shares):
            raise UsageError("the garbled engine loads shares modulo a power of two")
        own = words.to_bits(scores.words, scores.bits).T
        total = numbers((yield from self._transfer(own)))
        for batch in batches(len(total), LANES_IN_CACHE):
            addition = circuits.add(self.gates, wires(total[batch]), self.gates.constant(own[:, batch]))
            total.lanes[:, batch] = (yield from self.run(addition)).lanes
        return total

    def from_client(self, values: Known, count: int, bits: int) -> Steps[Numbers]:
        return numbers((yield from self._transfer(_bits(values, count, bits, known=not self.serving))))

    def from_server(self, values: Known, count: int, bits: int) -> Numbers:
        return numbers(self.gates.constant(_bits(values, count, bits, known=self.serving)))

    def less(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        bit = yield from circuits.less(self.gates, wires(a), wires(b))
        yield from self.gates.flush()
        return numbers(bit[None])

    def order(self, a: Numbers, b: Numbers) -> Steps[tuple[Numbers, Numbers]]:
        lesser, greater = np.empty_like(a.lanes), np.empty_like(a.lanes)
        for batch in batches(len(a), LANES_IN_CACHE):
            x, y = wires(a[batch]), wires(b[batch])
            below = yield from circuits.less(self.gates, x, y)
            least = yield from self.run(circuits.choose(self.gates, below, x, y))
            lesser[:, batch], greater[:, batch] = least.lanes, numbers(x ^ y ^ wires(least)).lanes
        return Numbers(lesser, a.bits), Numbers(greater, a.bits)

    def add(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        return self.run(circuits.add(self.gates, *(circuits.resized(wires(x), a.bits + 1) for x in (a, b))))

    def flip(self, bits: Numbers) -> Numbers:
        return numbers(self.gates.negate(wires(bits)))

    def join(self, high: Numbers, low: Numbers) -> Numbers:
        return numbers(np.concatenate([wires(low), wires(high)]))

    def low(self, x: Numbers, bits: int) -> Steps[Numbers]:
        yield from ()
        return numbers(circuits.resized(wires(x), bits))

    def reveal(self, x: Numbers, bits: int | None = None) -> Steps[list[int]]:
        opened = yield from self.gates.reveal(wires(x)[:bits])
        return [] if opened is None else [sum(b << i for i, b in enumerate(row)) for row in opened.T.tolist()]

    def run(self, circuit: Steps[Wires]) -> Steps[Numbers]:
        result = yield from circuit
        yield from self.gates.flush()
        return numbers(result)

    def _transfer(self, bits: np.ndarray) -> Steps[Wires]:
        """Wires for the client's bits. The server passes any array of their shape."""
        labels = yield from self.ot.server(bits.size) if self.serving else self.ot.client(bits.ravel())
        return labels.reshape(len(bits), -1)


def wires(x: Numbers) -> Wires:
    return x.lanes.view(np.uint64)


def numbers(x: Wires) -> Numbers:
    return Numbers(x.view(LABEL), len(x))


def by_number(x: Numbers) -> np.ndarray:
    """The labels in the order that `Gilboa` takes."""
    return x.lanes.T.ravel().view(np.uint64)


def _bits(values: Known, count: int, bits: int, *, known: bool) -> np.ndarray:
    if not known:
        return np.zeros((bits, count), np.uint8)
    own = checked(values, count, bits)
    limbs = [words.to_bits((own >> shift & 2**64 - 1).astype(np.uint64), 64) for shift in range(0, bits, 64)]
    return np.hstack(limbs)[:, :bits].T

"""A stand-in with no secrecy at all, to test a selection's logic apart from any cryptography."""

import numpy as np

from ..core.party import Party, Steps
from ..core.session import Session
from ..plan.node import Width
from .engine import Known, Numbers, SelectionEngine, checked


class ClearEngine(SelectionEngine):
    """A selection engine that plays both parties at once, and sends nothing."""

    def __init__(self) -> None:
        super().__init__(Session(Party("server")))

    def from_client(self, values: Known, count: int, bits: int) -> Steps[Numbers]:
        yield from ()
        return self.from_server(values, count, bits)

    def from_server(self, values: Known, count: int, bits: int) -> Numbers:
        return Numbers(checked(values, count, bits).astype(object), bits)

    def less(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        yield from ()
        return Numbers((a.lanes < b.lanes).astype(int).astype(object), 1)

    def order(self, a: Numbers, b: Numbers) -> Steps[tuple[Numbers, Numbers]]:
        yield from ()
        return Numbers(np.minimum(a.lanes, b.lanes), a.bits), Numbers(np.maximum(a.lanes, b.lanes), a.bits)

    def add(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        yield from ()
        return Numbers(a.lanes + b.lanes, a.bits + 1)

    def flip(self, x: Numbers) -> Numbers:
        return Numbers((1 << x.bits) - 1 - x.lanes, x.bits)

    def join(self, high: Numbers, low: Numbers) -> Numbers:
        return Numbers(high.lanes * 2**low.bits + low.lanes, high.bits + low.bits)

    def low(self, x: Numbers, bits: int) -> Steps[Numbers]:
        yield from ()
        return Numbers(x.lanes % (1 << bits), bits)

    def rebased(self, x: Numbers, source: Width, target: Width) -> Numbers:
        return Numbers(x.lanes + (source.base - target.base), target.bits)

    def reveal(self, x: Numbers, bits: int | None = None) -> Steps[list[int]]:
        yield from ()
        if bits is None:
            bits = x.bits
        return (x.lanes % (1 << bits)).tolist()

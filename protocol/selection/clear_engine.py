"""A stand-in with no secrecy at all, to test a selection's logic apart from any cryptography."""

import numpy as np

from ...errors import UsageError
from ..core.party import Party, Steps
from ..core.session import Session
from .engine import Known, Numbers, SelectionEngine, checked
from .scores import Scores


class ClearEngine(SelectionEngine):
    """It plays both parties at once, and sends nothing."""

    def __init__(self) -> None:
        super().__init__(Session(Party("server")))

    def load(self, scores: Scores) -> Steps[Numbers]:
        raise UsageError("the clear engine takes its inputs from `from_client` and `from_server`")

    def from_client(self, values: Known, count: int, bits: int) -> Steps[Numbers]:
        yield from ()
        return self.from_server(values, count, bits)

    def from_server(self, values: Known, count: int, bits: int) -> Numbers:
        return Numbers(checked(values, count, bits), bits)

    def less(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        yield from ()
        return Numbers((a.lanes < b.lanes).astype(int).astype(object), 1)

    def order(self, a: Numbers, b: Numbers) -> Steps[tuple[Numbers, Numbers]]:
        yield from ()
        return Numbers(np.minimum(a.lanes, b.lanes), a.bits), Numbers(np.maximum(a.lanes, b.lanes), a.bits)

    def add(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        yield from ()
        return Numbers(a.lanes + b.lanes, a.bits + 1)

    def flip(self, bits: Numbers) -> Numbers:
        return Numbers(1 - bits.lanes, 1)

    def join(self, high: Numbers, low: Numbers) -> Numbers:
        return Numbers(high.lanes << low.bits | low.lanes, high.bits + low.bits)

    def low(self, x: Numbers, bits: int) -> Steps[Numbers]:
        yield from ()
        return Numbers(x.lanes % (1 << bits), bits)

    def reveal(self, x: Numbers, bits: int | None = None) -> Steps[list[int]]:
        yield from ()
        return (x.lanes % (1 << (bits or x.bits))).tolist()

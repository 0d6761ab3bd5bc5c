"""The `hybrid` suite (Sadeghi, Schneider and Wehrenberg, ICISC 2009).

1. The first linear steps of a plan run under Paillier, which leaves [x] at the server.
2. The server blinds [x], so the client decrypts x + r and the server keeps r. That sum never wraps, so
   modulo any power of two, x + r and −r are shares of x.
3. The rest of the plan runs on those shares, and in garbled circuits.
"""

import numpy as np

from .core.party import Steps
from .core.session import Session
from .garbled.share_engine import ShareEngine
from .paillier.linear_costs import LinearCosts
from .paillier.linear_steps import LinearSteps
from .plan.operations.maps import Map
from .plan.work import Estimate
from .selection.engine import Numbers
from .selection.workspace import Workspace


class HybridEngine(ShareEngine):
    """The engine that runs a suite which joins `PaillierEngine` to `GarbledEngine`."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.linear = session.part(LinearSteps)

    def computed_elsewhere(self) -> tuple[frozenset[int], frozenset[int]]:
        encrypted = set[int]()
        for index in range(len(self.spec.nodes)):
            if self._suits_paillier(index, encrypted):
                encrypted.add(index)
        self._encrypted = sorted(encrypted)
        given = {
            index
            for index in encrypted
            if index in self.spec.outputs or not encrypted.issuperset(self.spec.readers[index])
        }
        return frozenset(given), frozenset(encrypted - given)

    def _suits_paillier(self, index: int, encrypted: set[int]) -> bool:
        """Say whether a node is a map of the client's own values, or a linear step that follows one."""
        spec, node = self.spec, self.spec.nodes[index]
        if index in self.own or not self.linear.can_run(spec, node):
            return False
        has_operands = all(
            i in encrypted or i in self.own or spec.nodes[i].is_constant for i in node.operands
        )
        return has_operands and (isinstance(node.operation, Map) or not encrypted.isdisjoint(node.operands))

    def run(self, work: Workspace) -> Steps[list[Numbers]]:
        try:
            return (yield from super().run(work))
        finally:
            self.linear.clear()

    def enter(self, work: Workspace) -> Steps[None]:
        yield from super().enter(work)
        for index in self._encrypted:
            yield from self.linear.run(work, index)

    def product(self, work: Workspace, index: int, bits: int) -> Steps[np.ndarray]:
        if index not in self.given:
            return (yield from super().product(work, index, bits))
        with work.phase(self.spec.nodes[index], "conversion"):
            masked = yield from self.linear.masked(work, index)
        sign = -1 if self.serving else 1
        share = np.array([sign * number % 2**64 for number in masked.numbers], np.uint64)
        return share.reshape(work.batch, -1)

    def estimate_entering(self, total: Estimate, wires: int) -> None:
        super().estimate_entering(total, wires)
        self._linear_costs = LinearCosts(self.linear, self.spec, total)
        for index in self._encrypted:
            self._linear_costs.run(index)

    def estimate_product(self, total: Estimate, index: int, bits: int) -> None:
        if index in self.given:
            self._linear_costs.masked(index)
        else:
            super().estimate_product(total, index, bits)

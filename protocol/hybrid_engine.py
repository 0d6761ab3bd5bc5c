"""Paillier for the first linear steps and a garbled circuit for the rest (Sadeghi, Schneider and Wehrenberg,
ICISC 2009).

The client decrypts x + r and the server keeps r. That sum never wraps, so modulo any power of two, x + r
and −r are shares of x.
"""

import numpy as np

from .core.party import Steps
from .core.session import Session
from .garbled.share_engine import ShareEngine
from .paillier.held import Masked
from .paillier.linear_steps import LinearSteps
from .plan.operations.maps import Map
from .plan.work import Estimate
from .selection.engine import Numbers
from .selection.workspace import Workspace


class HybridEngine(ShareEngine):
    """What a suite of `PaillierEngine` and `GarbledEngine` runs."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.linear = session.part(LinearSteps)

    def computed_elsewhere(self) -> tuple[frozenset[int], frozenset[int]]:
        """Paillier takes each product with the client's own values, and the linear steps that follow it."""
        spec, encrypted = self.spec, set[int]()
        for index, node in enumerate(spec.nodes):
            known = [i in self.own or spec.nodes[i].is_constant for i in node.operands if i not in encrypted]
            begins_or_follows = isinstance(node.operation, Map) or len(known) < len(node.operands)
            if index not in self.own and begins_or_follows and all(known) and self.linear.can_run(spec, node):
                encrypted.add(index)
        self._encrypted = sorted(encrypted)
        given = {i for i in encrypted if i in spec.outputs or not encrypted.issuperset(spec.readers[i])}
        return frozenset(given), frozenset(encrypted - given)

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
        return np.array([sign * number % 2**64 for number in masked.numbers], np.uint64).reshape(
            work.batch, -1
        )

    def estimate_entering(self, total: Estimate, wires: int) -> None:
        super().estimate_entering(total, wires)
        self._forms = set[tuple[int, type]]()
        for index in self._encrypted:
            self.linear.estimate(total, self.spec, index, self._forms)

    def estimate_product(self, total: Estimate, index: int, bits: int) -> None:
        if index in self.given:
            self.linear.estimate_form(total, self.spec, index, Masked, self._forms)
        else:
            super().estimate_product(total, index, bits)

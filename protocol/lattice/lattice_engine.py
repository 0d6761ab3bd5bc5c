"""Runs a plan with the RLWE product wherever that is cheaper than Gilboa's. The client must not cheat."""

import numpy as np

from ..core.party import Steps
from ..core.session import Session
from ..crypto import words
from ..garbled import products
from ..garbled.ot_extension import BYTES_A_TRANSFER
from ..garbled.schedule import Round
from ..garbled.share_engine import ShareEngine
from ..plan.node import MAX_BITS, Node
from ..plan.operations.maps import Map
from ..plan.spec import Spec
from ..plan.work import Estimate
from ..selection.engine import SelectionEngine
from ..selection.workspace import Workspace
from .layout import ProductShape
from .nearest import Nearest, find_search
from .planner import TYPICAL_BATCH
from .product import RlweProduct

GILBOA_RATE = 300
"""The bytes a microsecond of Gilboa's protocol, which puts a price in bytes on the RLWE product's time."""


class LatticeEngine(ShareEngine):
    """Computes matrix products under RLWE. It goes with `GarbledEngine`."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rlwe, self.nearest = session.part(RlweProduct), session.part(Nearest)

    # Planning.

    def prepare(self, spec: Spec, selection: SelectionEngine) -> None:
        self._shapes: dict[int, ProductShape | None] = {}
        super().prepare(spec, selection)

    def share_bits(self, end: int) -> int:
        search = find_search(self.spec, end)
        return search.share_bits if search else super().share_bits(end)

    def reads_wires(self, index: int) -> bool:
        is_rlwe_on_own_values = self._maps_own_values(index) and self._rlwe_shape(index) is not None
        return super().reads_wires(index) and not is_rlwe_on_own_values

    def pays(self, node: Node, operand: Node, shape: ProductShape) -> bool:
        """Return whether the RLWE product costs less than Gilboa's."""
        cost = self.rlwe.estimate(shape, node.size // shape.rows)
        gilboa_bytes = (
            operand.size * operand.bits * (BYTES_A_TRANSFER + shape.rows * words.byte_size(shape.bits))
        )
        # Gilboa's bytes count twice: once as traffic, and once as time.
        return cost is not None and cost.bytes + GILBOA_RATE * cost.microseconds < 2 * gilboa_bytes

    def _rlwe_shape(self, index: int) -> ProductShape | None:
        """Return the node as an RLWE product, or None if it is left to Gilboa's."""
        if index not in self._shapes:
            self._shapes[index] = self._find_rlwe_shape(index)
        return self._shapes[index]

    def _find_rlwe_shape(self, index: int) -> ProductShape | None:
        node, bits = self.spec.nodes[index], self.run_bits[index]
        if not isinstance(node.operation, Map) or bits > MAX_BITS:
            return None
        operand = self.spec.nodes[node.operands[0]]
        if self._maps_own_values(index):
            # A row's results span its weights' sum times the input's range, and fit the node's width.
            span = max(1, operand.high - operand.low)
            limit, row_weight = span + 1, max(1, (1 << node.bits) // span)
        else:
            limit, row_weight = 1 << bits, operand.shape[-1] << bits
        shape = ProductShape(node.shape[-1], operand.shape[-1], limit, row_weight, bits)
        return shape if self.pays(node, operand, shape) else None

    def _maps_own_values(self, index: int) -> bool:
        return self.spec.nodes[index].operands[0] in self.own

    # A query.

    def run_round(self, work: Workspace, step: Round) -> Steps[None]:
        searches, rest = self.nearest.take_searches(self.spec, step, work.batch)
        for run, search in searches:
            distances = yield from self.share_of_run(work, run)
            yield from self.nearest.run(work, search, distances)
        yield from super().run_round(work, rest)

    def product(self, work: Workspace, index: int, bits: int) -> Steps[np.ndarray]:
        node, shape = self.spec.nodes[index], self._rlwe_shape(index)
        if shape is None:
            return (yield from super().product(work, index, bits))
        with work.phase(node):
            # The RLWE product takes the client's part of the operand, and the server multiplies its own.
            part = (yield from self._part_of_operand(work, index, bits)).reshape(-1, shape.columns)
            if work.plan:
                weights, _ = work.plan.affine_map(index)
                share = yield from self.rlwe.server(
                    weights, work.batch * node.size // shape.rows, shape, index
                )
                if part.any():
                    share += np.einsum("rc,vc->vr", weights, part, dtype=np.uint64, casting="unsafe")
            else:
                share = yield from self.rlwe.client(part, shape, index)
        return self.plus_offsets(work, index, share.reshape(work.batch, -1))

    def _part_of_operand(self, work: Workspace, index: int, bits: int) -> Steps[np.ndarray]:
        """Return this party's part of a map's operand. The client's part is never negative."""
        source = self.spec.nodes[index].operands[0]
        if not self._maps_own_values(index):
            return (yield from self.multiply(work, index, products.times_one(work, source), bits))
        operand = self.spec.nodes[source]
        return np.full(operand.shape[-1], operand.low) if self.serving else work.clear[source] - operand.low

    # Costs.

    def estimate_round(self, total: Estimate, step: Round) -> None:
        searches, rest = self.nearest.take_searches(self.spec, step, batch=1)
        for run, search in searches:
            self.estimate_run(total, run)
            self.nearest.estimate(total, search)
        super().estimate_round(total, rest)

    def estimate_product(self, total: Estimate, index: int, bits: int) -> None:
        node, shape = self.spec.nodes[index], self._rlwe_shape(index)
        if shape is None or (cost := self.rlwe.estimate(shape, node.size // shape.rows)) is None:
            super().estimate_product(total, index, bits)
            return
        if not self._maps_own_values(index):
            operand = self.spec.nodes[node.operands[0]]
            self.gilboa.estimate(total, operand.size * operand.bits, self.matrices_for(1, bits))
        total.send(cost.bytes)
        # With two flights, the server replies. Its bytes are counted already.
        total.receive(cost.flights - 1)
        total.memory += cost.memory
        total.shared_memory += max(0, cost.memory - self._memory_an_input(shape, node.size // shape.rows))

    def _memory_an_input(self, shape: ProductShape, vectors: int) -> int:
        """Return how much memory each further input adds to a batch."""
        small = self.rlwe.estimate(shape, TYPICAL_BATCH * vectors)
        large = self.rlwe.estimate(shape, 2 * TYPICAL_BATCH * vectors)
        assert small and large
        return max(0, large.memory - small.memory) // TYPICAL_BATCH

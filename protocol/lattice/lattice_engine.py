"""Runs a plan with the RLWE product wherever that is cheaper than Gilboa's. The client must not cheat."""

import numpy as np

from ..core.party import Steps
from ..core.session import Session
from ..crypto import words
from ..garbled import products
from ..garbled.products import ONE, Factors
from ..garbled.share_engine import ShareEngine
from ..plan.node import MAX_BITS, Node
from ..plan.operations.maps import Map
from ..plan.work import Estimate
from ..selection.workspace import Workspace
from .product import ProductShape, RlweProduct, estimate

BYTES_A_MICROSECOND = 300
"""How fast Gilboa's protocol goes, which puts a price in bytes on the RLWE product's time."""


class LatticeEngine(ShareEngine):
    """Computes matrix products under RLWE. It goes with `GarbledEngine`."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rlwe = session.part(RlweProduct)

    def reads_wires(self, index: int) -> bool:
        return super().reads_wires(index) and not (self._is_own(index) and self._shape(index))

    def product(self, work: Workspace, index: int, bits: int) -> Steps[np.ndarray]:
        node, shape = self.spec.nodes[index], self._shape(index)
        if shape is None:
            return (yield from super().product(work, index, bits))
        operand, vectors = self.spec.nodes[node.operands[0]], work.batch * node.size // shape.rows
        with work.phase(node):
            # The product takes the client's part of x, counted from zero, and the server does the rest.
            if self._is_own(index):
                part = (
                    np.full((1, shape.columns), operand.low)
                    if self.serving
                    else work.clear[node.operands[0]] - operand.low
                )
            else:
                factors = Factors(products.on_wires(work, node.operands[0], 1), 1, ONE)
                part = yield from self.multiply(work, index, factors, bits)
            part = part.reshape(-1, shape.columns)
            if work.plan:
                weights = work.plan.affine_map(index)[0]
                share = yield from self.rlwe.server(weights, vectors, shape, index)
                if operand.low or not self._is_own(index):
                    share += np.einsum("rc,vc->vr", weights, part, dtype=np.uint64, casting="unsafe")
            else:
                share = yield from self.rlwe.client(part, shape, index)
        return self.plus_offsets(work, index, share.reshape(work.batch, -1))

    def estimate_product(self, total: Estimate, index: int, bits: int) -> None:
        node, shape = self.spec.nodes[index], self._shape(index)
        if shape is None or (cost := estimate(shape, node.size // shape.rows)) is None:
            return super().estimate_product(total, index, bits)
        operand = self.spec.nodes[node.operands[0]]
        if not self._is_own(index):
            self.gilboa.estimate(total, operand.size * operand.bits, self.wanted(1, bits))
        total.send(cost.bytes)
        # With two flights, the server replies. Its bytes are counted already.
        total.receive(cost.flights - 1)
        total.memory += cost.memory
        small, large = (estimate(shape, inputs * node.size // shape.rows) for inputs in (64, 128))
        if small and large:
            total.shared_memory += max(0, cost.memory - max(0, large.memory - small.memory) // 64)
        return None

    def _is_own(self, index: int) -> bool:
        return self.spec.nodes[index].operands[0] in self.own

    def _shape(self, index: int) -> ProductShape | None:
        """The node as an RLWE product, or None if Gilboa's is cheaper."""
        node, bits = self.spec.nodes[index], self.run_bits[index]
        if not isinstance(node.operation, Map) or bits > MAX_BITS:
            return None
        operand = self.spec.nodes[node.operands[0]]
        if self._is_own(index):
            # A row's results span its weights' sum times the input's range, and fit the node's width.
            span = max(1, operand.high - operand.low)
            limit, row_weight = span + 1, max(1, (1 << node.bits) // span)
        else:
            limit, row_weight = 1 << bits, operand.shape[-1] << bits
        shape = ProductShape(node.shape[-1], operand.shape[-1], limit, row_weight, bits)
        return shape if self.pays(node, operand, shape) else None

    def pays(self, node: Node, operand: Node, shape: ProductShape) -> bool:
        """Whether the RLWE product costs less than Gilboa's."""
        cost = estimate(shape, node.size // shape.rows)
        gilboa = operand.size * operand.bits * (4 + shape.rows * words.byte_size(shape.bits))
        return cost is not None and cost.bytes + BYTES_A_MICROSECOND * cost.microseconds < 2 * gilboa

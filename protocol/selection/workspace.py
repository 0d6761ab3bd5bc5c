"""What one party holds while it runs a plan on a batch of inputs, and the engine that fills it in."""

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from ..core.party import Steps
from ..core.session import Part
from ..plan.node import Node, PublicValue, Shape, Width
from ..plan.operations.linear import broadcast_sources
from ..plan.plan import Plan
from ..plan.spec import Spec
from ..plan.work import Estimate
from .engine import Numbers, SelectionEngine


class Workspace:
    """One party's values for one query of `batch` inputs.

    The server has the `plan`. The client has the `inputs`, unless a third party sends them.
    """

    def __init__(
        self, spec: Spec, engine: SelectionEngine, batch: int, plan: Plan | None, inputs: np.ndarray | None
    ) -> None:
        self.spec, self.engine, self.batch, self.plan = spec, engine, batch, plan
        self.clear: dict[int, np.ndarray] = {} if inputs is None else {0: inputs}
        """The client's own values, by node, with the batch as the first axis."""
        self.numbers: dict[int, Numbers] = {}
        """Values in the selection engine, by node, in the node's width, one input's after another's.

        A result that no other node reads may have more bits above its width. They are never revealed.
        """

    def work_out_own_values(self) -> None:
        """Evaluate in the clear every node that depends on nothing of the server's, if this is the client."""
        if not self.clear:
            return
        for index in sorted(self.spec.clients_own - {0}):
            node = self.spec.nodes[index]
            operands = [
                self.clear[i] if i in self.clear else [self.known(i)] * self.batch for i in node.operands
            ]
            rows = [node.operation.evaluate(*row) for row in zip(*operands, strict=True)]
            # The range comes from the server. If it is false, failing later would tell it about the input.
            self.clear[index] = np.array(rows, np.int64).clip(node.low, node.high)

    def known(self, index: int) -> np.ndarray | None:
        """Return the value of a constant node, or None if this party does not know it."""
        operation = self.spec.nodes[index].operation
        if isinstance(operation, PublicValue):
            return operation.array
        return None if self.plan is None else self.plan.constants[index]

    def own_numbers(self, index: int) -> np.ndarray | None:
        """Return the values of one of the client's own nodes, counted from the base of the node's width."""
        if index not in self.clear:
            return None
        return self.clear[index].reshape(-1) - self.spec.nodes[index].width.base

    def read(self, index: int, width: Width | None = None, shape: Shape | None = None) -> Numbers:
        """Return a node's values in the selection engine, moved to `width` and broadcast to `shape`."""
        node = self.spec.nodes[index]
        width = node.width if width is None else width
        shape = node.shape if shape is None else shape
        if node.is_constant:
            return self.from_server(self.known(index), width, shape)
        numbers = self.engine.rebased(self.numbers[index], node.width, width)
        sources = broadcast_sources(node.shape, shape)
        return numbers if sources is None else numbers.picked(self.batch, sources)

    def from_server(self, values: np.ndarray | None, width: Width, shape: Shape) -> Numbers:
        """Bring in the server's values, once for each input. One that does not fit the width wraps."""
        everywhere = None
        if values is not None and self.plan is not None:
            residues = (values.astype(np.int64) - width.base) & (2**width.bits - 1)
            everywhere = np.broadcast_to(residues, (self.batch, *shape))
        return self.engine.from_server(everywhere, self.batch * math.prod(shape), width.bits)

    def phase(self, node: Node, name: str | None = None) -> AbstractContextManager[None]:
        """Report what follows under the node's operation, or `name`, inside any phase that the plan named."""
        if name is None:
            name = node.operation.name
        title = "/".join(part for part in (node.phase, name) if part)
        return self.engine.party.phase(title) if title else nullcontext()


class AffineEngine(Part, ABC):
    """Runs a plan. It computes the linear steps itself, and has a selection engine do the rest."""

    @abstractmethod
    def prepare(self, spec: Spec, selection: SelectionEngine) -> None:
        """Decide how to run the plan on this connection. Raises `UsageError` if it cannot be run."""

    @abstractmethod
    def run(self, work: Workspace) -> Steps[list[Numbers]]:
        """Return the plan's results, ready for the selection engine to reveal."""

    @abstractmethod
    def estimate(self, total: Estimate) -> None:
        """Add what `run` and the revealing cost for one input."""

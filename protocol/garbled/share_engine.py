"""Runs a plan on additive shares and garbled wires, between parties that follow the protocol.

The suites `ot`, `lattice` and `hybrid` all build on it. schedule.py says what is held in which form.
"""

import numpy as np

from ...errors import UsageError
from ..core.party import Steps
from ..core.session import Session
from ..plan.node import Node, Width, index_bits
from ..plan.operations import indexing
from ..plan.operations.linear import Linear, positions
from ..plan.operations.maps import Map
from ..plan.spec import Spec
from ..plan.work import Estimate, Work
from ..selection.engine import Numbers, SelectionEngine
from ..selection.operations import run_operation
from ..selection.workspace import AffineEngine, Workspace
from . import products
from .garbled_engine import GarbledEngine
from .gilboa import Gilboa, Weights
from .lookup import Lookup
from .operations import RUNNERS
from .products import ONE, Factors
from .schedule import is_product, schedule

LABEL_BYTES = 16
COPIES = 4
"""How many copies of a node's labels a circuit holds at once."""


class ShareEngine(AffineEngine):
    """A share is a uint64 array with a row for each input. Only its lowest bits, the run's width, count."""

    trusts_client = True
    """Whether the client may compute, in the clear, what depends only on its input."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.gilboa, self.lookup = session.part(Gilboa), session.part(Lookup)

    def prepare(self, spec: Spec, selection: SelectionEngine) -> None:
        if not isinstance(selection, GarbledEngine):
            raise UsageError("shares modulo a power of two need the garbled engine")
        self.spec, self.circuit = spec, selection
        self.answer_bits = sum(spec.nodes[index].size * spec.nodes[index].bits for index in spec.outputs)
        self.own = spec.clients_own if self.trusts_client else frozenset([0])
        self.given, unseen = self.computed_elsewhere()
        self.rounds = schedule(spec, self.own | unseen, self.given)
        runs = [run for step in self.rounds for run in step.runs]
        self.run_bits = {index: spec.nodes[run[-1]].bits for run in runs for index in run}
        """For each node that is held as shares, the width of its run."""

        readers = [index for step in self.rounds for index in step.gates] + list(
            filter(self.reads_wires, self.run_bits)
        )
        wanted = {operand for index in readers for operand in spec.nodes[index].operands}.union(spec.outputs)
        self.entered = sorted(wanted & self.own) if self.trusts_client else [0]
        """The client's own nodes that go on wires."""

    def computed_elsewhere(self) -> tuple[frozenset[int], frozenset[int]]:
        """The nodes that a subclass's `product` gives without wires, and those that only lead to them."""
        return frozenset(), frozenset()

    def run(self, work: Workspace) -> Steps[list[Numbers]]:
        self.gilboa.ot.hash.change_key()
        yield from self.enter(work)
        for step in self.rounds:
            if step.runs:
                yield from self.load(work, step.runs)
            for index in step.gates:
                yield from run_operation(RUNNERS, work, index)
        return [work.read(index) for index in self.spec.outputs]

    def enter(self, work: Workspace) -> Steps[None]:
        """Put the client's own values on wires, where they are needed."""
        if self.trusts_client:
            work.work_out_own_values()
        if self.entered:
            nodes = self.spec.nodes
            vectors = [(work.own_numbers(i), work.batch * nodes[i].size, nodes[i].bits) for i in self.entered]
            with self.party.phase("input"):
                work.numbers.update(
                    zip(self.entered, (yield from self.circuit.transfer(vectors)), strict=True)
                )

    def load(self, work: Workspace, runs: list[list[int]]) -> Steps[None]:
        """Compute each run as shares, and put the values that they add up to on wires."""
        ends, shares = [self.spec.nodes[run[-1]] for run in runs], []
        for run in runs:
            shares.append((yield from self.share_of_run(work, run)).ravel())
        with work.phase(ends[0], "conversion"):
            vectors = [(share, len(share), end.bits) for share, end in zip(shares, ends, strict=True)]
            transferred = yield from self.circuit.transfer(vectors)
            for run, end, share, clients in zip(runs, ends, shares, transferred, strict=True):
                work.numbers[run[-1]] = yield from self.circuit.add_share(
                    clients, share + np.uint64(-end.width.base)
                )

    def share_of_run(self, work: Workspace, run: list[int]) -> Steps[np.ndarray]:
        """This party's share of the last node in a run of linear nodes."""
        bits, shares = self.spec.nodes[run[-1]].bits, dict[int, np.ndarray]()
        for index in run:
            node = self.spec.nodes[index]
            if self.is_product(index):
                shares[index] = yield from self.product(work, index, bits)
                continue
            shares[index] = np.zeros((work.batch, node.size), np.uint64)
            assert isinstance(node.operation, Linear)
            for term in node.operation.terms(node, *self.spec.operands(node)):
                if term.operand not in shares:
                    with work.phase(node):
                        shares[term.operand] = yield from self._share_from_outside(work, term.operand, bits)
                term.apply(shares[term.operand], shares[index])
        return shares[run[-1]]

    def is_product(self, index: int) -> bool:
        """Whether this node needs a private product, and not only local sums."""
        return index in self.given or is_product(self.spec, self.spec.nodes[index])

    def product(self, work: Workspace, index: int, bits: int) -> Steps[np.ndarray]:
        """Give a share, modulo 2^bits, of a node that multiplies or looks up."""
        node = self.spec.nodes[index]
        with work.phase(node):
            if isinstance(node.operation, indexing.Lookup):
                return (yield from self.look_up(work, index, bits))
            factors = yield from products.factors(self.circuit.gates, work, index)
            return self.plus_offsets(work, index, (yield from self.multiply(work, index, factors, bits)))

    def multiply(self, work: Workspace, index: int, factors: Factors, bits: int) -> Steps[np.ndarray]:
        """This party's share, modulo 2^bits, of the product of the factors."""
        (share,) = yield from self.gilboa.run(factors.x, [Weights(factors.rows, bits, factors.matrix)])
        return share.reshape(work.batch, -1)

    def look_up(
        self, work: Workspace, index: int, bits: int, factors: np.ndarray | None = None
    ) -> Steps[np.ndarray]:
        """Give a share of a look-up's entries, each times one of the server's `factors` if there are any."""
        node = self.spec.nodes[index]
        shape = self.spec.nodes[node.operands[0]].shape
        picks = work.read(node.operands[1], Width(index_bits(shape[-1])), node.shape)
        if work.plan:
            tables = work.plan.constants[node.operands[0]].reshape(-1, shape[-1])
            tables = np.pad(tables, [(0, 0), (0, 2**picks.bits - shape[-1])])
            rows = np.broadcast_to(positions(shape[:-1]), (work.batch, *node.shape)).ravel()
            factors = np.ones(len(rows), np.uint8) if factors is None else factors.ravel()
            share = yield from self.lookup.server(picks, tables, rows, factors, bits)
        else:
            share = yield from self.lookup.client(picks, bits)
        return share.reshape(work.batch, -1)

    def plus_offsets(self, work: Workspace, index: int, share: np.ndarray) -> np.ndarray:
        """The server adds a map's offsets to its share of the product."""
        if work.plan and isinstance(self.spec.nodes[index].operation, Map):
            return share + self.servers_share(index, work.plan.affine_map(index)[1])
        return share

    def servers_share(self, index: int, values: np.ndarray) -> np.ndarray:
        """The server's share of what it alone adds to a node, the same for every input."""
        return values.astype(np.uint64).reshape(1, -1)

    def _share_from_outside(self, work: Workspace, index: int, bits: int) -> Steps[np.ndarray]:
        """A share of a term of a run that is known to one party, or is on wires."""
        node = self.spec.nodes[index]
        if node.is_constant and work.plan:
            return self.servers_share(index, work.plan.constants[index])
        if not (node.is_constant or (self.trusts_client and index in self.own)):
            return (
                yield from self.multiply(
                    work, index, Factors(products.on_wires(work, index, 1), 1, ONE), bits
                )
            )
        own = work.clear.get(index, np.zeros(node.size, int))
        return own.astype(np.uint64).reshape(-1, node.size)

    def reads_wires(self, index: int) -> bool:
        """Whether a node of a run needs its operands on wires."""
        return self.is_product(index) and index not in self.given

    def estimate(self, total: Estimate) -> None:
        spec, entered = (
            self.spec,
            sum(self.spec.nodes[i].size * self.spec.nodes[i].bits for i in self.entered),
        )
        self.estimate_entering(total, entered)
        for step in self.rounds:
            ends = [spec.nodes[run[-1]] for run in step.runs]
            for run, end in zip(step.runs, ends, strict=True):
                self._estimate_run(total, run, end.bits)
            self.circuit.ot.estimate(total, sum(end.size * end.bits for end in ends))
            for end in ends:
                self.estimate_adding(total, end)
            for node in (spec.nodes[index] for index in step.gates):
                operands = spec.operands(node)
                self.circuit.estimate(total, node.operation.cost(node, *operands))
                total.memory += LABEL_BYTES * _wires_held(node, operands)
        total.receive(self.answer_bits)
        total.memory += 2 * LABEL_BYTES * self.answer_bits

    def estimate_entering(self, total: Estimate, wires: int) -> None:
        """Add the cost of bringing this many of the client's bits into the circuit."""
        self.circuit.ot.estimate(total, wires)
        total.memory += 2 * LABEL_BYTES * wires

    def estimate_adding(self, total: Estimate, end: Node) -> None:
        """Add the cost of summing a node's two shares inside the circuit."""
        self.circuit.estimate(total, Work(gates=end.size * (end.bits - 1)))
        total.memory += 2 * LABEL_BYTES * end.size * end.bits

    def estimate_product(self, total: Estimate, index: int, bits: int) -> None:
        """Add the cost of one node's private product."""
        node = self.spec.nodes[index]
        if isinstance(node.operation, indexing.Lookup):
            length = self.spec.nodes[node.operands[0]].shape[-1]
            for weights in self.wanted(1, bits):
                self.lookup.estimate(total, node.size * weights.rows, index_bits(length), weights.bits)
            total.memory += LABEL_BYTES * node.size * index_bits(length)
            return
        gates, wires, rows = products.size_of(self.spec, node)
        self.circuit.estimate(total, Work(gates=gates))
        self.gilboa.estimate(total, wires, self.wanted(rows, bits))
        total.memory += LABEL_BYTES * (4 * gates + (0 if isinstance(node.operation, Map) else wires))

    def wanted(self, rows: int, bits: int) -> list[Weights]:
        """The sizes of all that is computed for so many rows of a product."""
        return [Weights(rows, bits, None)]

    def _estimate_run(self, total: Estimate, run: list[int], bits: int) -> None:
        outside = set()
        for index in run:
            total.memory += 32 * self.spec.nodes[index].size
            if self.is_product(index):
                self.estimate_product(total, index, bits)
            else:
                outside.update(self.spec.nodes[index].operands)
        for index in outside.difference(run, self.own if self.trusts_client else ()):
            if not (node := self.spec.nodes[index]).is_constant:
                self.gilboa.estimate(total, node.size * node.bits, self.wanted(1, bits))


def _wires_held(node: Node, operands: list[Node]) -> int:
    """A bound on the labels that a node's circuit holds at once."""
    work, bits = node.operation.cost(node, *operands), max(x.bits for x in (node, *operands))
    if not work.comparisons and not work.gates:
        return node.size * node.bits
    if isinstance(node.operation, indexing.Lookup):
        return 4 * (work.gates + node.size * bits)
    keys = max((comparisons.bits for comparisons in work.comparisons), default=bits)
    elements = max(node.size, *(operand.size for operand in operands if not operand.is_constant))
    return COPIES * max(elements * keys, min(work.gates, elements * bits * bits))

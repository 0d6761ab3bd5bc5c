"""Runs a plan on additive shares and garbled wires, between parties that follow the protocol.

1. The client puts its own values on wires, by oblivious transfer.
2. Each *run* of linear nodes is computed as shares. Its products come from Gilboa's protocol or a look-up,
   and each party does the sums alone.
3. The run's last node is *loaded*: the client puts its share on wires, and a circuit adds the server's.
4. The other nodes are circuits. Steps 2 to 4 repeat for each round that schedule.py has laid out.

The suites `ot`, `lattice` and `hybrid` all build on this.
"""

import numpy as np

from ...errors import UsageError
from ..core.party import Steps
from ..core.session import Session
from ..crypto.labels import LABEL_BYTES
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
from .garbled_engine import ClientValues, GarbledEngine
from .gilboa import Gilboa, Weights
from .lookup import Lookup
from .operations import RUNNERS, wires_held
from .products import Factors
from .schedule import Round, Run, is_product, schedule

INPUT = 0
"""The index of a plan's input."""
SHARE_BYTES = 32
"""The memory for one element of a share, with the copies that are made on the way."""


class ShareEngine(AffineEngine):
    """A share is a uint64 array with a row for each input. Only its lowest bits, the run's width, count."""

    trusts_client = True
    """Whether the client may compute, in the clear, what depends only on its input."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.gilboa, self.lookup = session.part(Gilboa), session.part(Lookup)

    # Planning, once a connection.

    def prepare(self, spec: Spec, selection: SelectionEngine) -> None:
        if not isinstance(selection, GarbledEngine):
            raise UsageError("shares modulo a power of two need the garbled engine")
        self.spec, self.circuit = spec, selection
        self.answer_bits = sum(spec.nodes[index].size * spec.nodes[index].bits for index in spec.outputs)
        self.own = spec.clients_own if self.trusts_client else frozenset([INPUT])
        """The nodes whose values the client supplies."""
        self.given, unseen = self.computed_elsewhere()
        self.rounds = schedule(spec, self.own | unseen, self.given)
        runs = [run for step in self.rounds for run in step.runs]
        self.run_bits = {index: self.share_bits(run[-1]) for run in runs for index in run}
        """For each node that is held as shares, the width of its run."""
        self.entered = sorted(self.own & self._needed_on_wires()) if self.trusts_client else [INPUT]
        """The client's own nodes that go on wires."""

    def computed_elsewhere(self) -> tuple[frozenset[int], frozenset[int]]:
        """Return the nodes that a subclass's `product` gives with no wires, and those that lead to them."""
        return frozenset(), frozenset()

    def share_bits(self, end: int) -> int:
        """Return the width of the shares in a run that ends with this node."""
        return self.spec.nodes[end].bits

    def is_product(self, index: int) -> bool:
        """Return whether a node needs a private product, and not only local sums."""
        return index in self.given or is_product(self.spec, self.spec.nodes[index])

    def reads_wires(self, index: int) -> bool:
        """Return whether a node of a run needs its operands on wires."""
        return self.is_product(index) and index not in self.given

    def _needed_on_wires(self) -> set[int]:
        readers = [index for step in self.rounds for index in step.circuits]
        readers += [index for index in self.run_bits if self.reads_wires(index)]
        operands = {operand for index in readers for operand in self.spec.nodes[index].operands}
        return operands.union(self.spec.outputs)

    # A query.

    def run(self, work: Workspace) -> Steps[list[Numbers]]:
        self.gilboa.ot.hash.change_key()
        yield from self.enter(work)
        for step in self.rounds:
            yield from self.run_round(work, step)
        return [work.read(index) for index in self.spec.outputs]

    def enter(self, work: Workspace) -> Steps[None]:
        """Step 1: put the client's own values on wires, where they are needed."""
        if self.trusts_client:
            work.work_out_own_values()
        if not self.entered:
            return
        nodes = self.spec.nodes
        own = [
            ClientValues(work.own_numbers(i), work.batch * nodes[i].size, nodes[i].bits) for i in self.entered
        ]
        with self.party.phase("input"):
            transferred = yield from self.circuit.transfer(own)
        work.numbers.update(zip(self.entered, transferred, strict=True))

    def run_round(self, work: Workspace, step: Round) -> Steps[None]:
        """Steps 2 to 4."""
        if step.runs:
            yield from self.load(work, step.runs)
        for index in step.circuits:
            yield from run_operation(RUNNERS, work, index)

    def load(self, work: Workspace, runs: list[Run]) -> Steps[None]:
        """Steps 2 and 3: compute each run as shares, and put the values that they add up to on wires."""
        ends, shares = [self.spec.nodes[run[-1]] for run in runs], []
        for run in runs:
            shares.append((yield from self.share_of_run(work, run)).ravel())
        with work.phase(ends[0], "conversion"):
            own = [ClientValues(share, len(share), end.bits) for share, end in zip(shares, ends, strict=True)]
            transferred = yield from self.circuit.transfer(own)
            for run, end, share, clients in zip(runs, ends, shares, transferred, strict=True):
                from_base = share + np.uint64(-end.width.base)
                work.numbers[run[-1]] = yield from self.circuit.add_share(clients, from_base)

    def share_of_run(self, work: Workspace, run: Run) -> Steps[np.ndarray]:
        """Step 2: return this party's share of the last node in a run."""
        bits = self.run_bits[run[-1]]
        shares: dict[int, np.ndarray] = {}
        for index in run:
            node = self.spec.nodes[index]
            if self.is_product(index):
                shares[index] = yield from self.product(work, index, bits)
                continue
            assert isinstance(node.operation, Linear)
            shares[index] = np.zeros((work.batch, node.size), np.uint64)
            for term in node.operation.terms(node, *self.spec.operands(node)):
                if term.operand not in shares:
                    with work.phase(node):
                        shares[term.operand] = yield from self._share_from_outside(work, term.operand, bits)
                term.apply(shares[term.operand], shares[index])
        return shares[run[-1]]

    def product(self, work: Workspace, index: int, bits: int) -> Steps[np.ndarray]:
        """Return a share, modulo 2^bits, of a node that multiplies or looks up."""
        node = self.spec.nodes[index]
        with work.phase(node):
            if isinstance(node.operation, indexing.Lookup):
                return (yield from self.look_up(work, index, bits))
            factors = yield from products.factors(self.circuit.gates, work, index)
            return self.plus_offsets(work, index, (yield from self.multiply(work, index, factors, bits)))

    def multiply(self, work: Workspace, index: int, factors: Factors, bits: int) -> Steps[np.ndarray]:
        """Return this party's share, modulo 2^bits, of the product of a node's factors."""
        (share,) = yield from self.gilboa.run(factors.x, [Weights(factors.rows, bits, factors.matrix)])
        return share.reshape(work.batch, -1)

    def look_up(
        self, work: Workspace, index: int, bits: int, factors: np.ndarray | None = None
    ) -> Steps[np.ndarray]:
        """Return a share of a look-up's entries, each times one of the server's `factors`, if given."""
        node = self.spec.nodes[index]
        table, picker = node.operands
        *leading, length = self.spec.nodes[table].shape
        picks = work.read(picker, Width(index_bits(length)), node.shape)
        if not work.plan:
            return (yield from self.lookup.client(picks, bits)).reshape(work.batch, -1)
        tables = np.pad(work.plan.constants[table].reshape(-1, length), [(0, 0), (0, 2**picks.bits - length)])
        rows = np.broadcast_to(positions(tuple(leading)), (work.batch, *node.shape)).ravel()
        factors = np.ones(len(rows), np.uint8) if factors is None else factors.ravel()
        return (yield from self.lookup.server(picks, tables, rows, factors, bits)).reshape(work.batch, -1)

    def plus_offsets(self, work: Workspace, index: int, share: np.ndarray) -> np.ndarray:
        """At the server, add a map's offsets to the share of its product."""
        if work.plan and isinstance(self.spec.nodes[index].operation, Map):
            _, offsets = work.plan.affine_map(index)
            return share + self.servers_share(index, offsets)
        return share

    def servers_share(self, index: int, values: np.ndarray) -> np.ndarray:
        """Return the server's share of what it alone adds to a node, which is the same for every input."""
        return values.astype(np.uint64).reshape(1, -1)

    def _share_from_outside(self, work: Workspace, index: int, bits: int) -> Steps[np.ndarray]:
        """Return a share of a node that a run reads, but that is no part of it."""
        node = self.spec.nodes[index]
        if self._is_only_on_wires(index):
            return (yield from self.multiply(work, index, products.times_one(work, index), bits))
        if node.is_constant and work.plan:
            return self.servers_share(index, work.plan.constants[index])
        # The client's own value is its share. Whoever does not know the value has a share of zero.
        return work.clear.get(index, np.zeros(node.size, int)).astype(np.uint64).reshape(-1, node.size)

    def _is_only_on_wires(self, index: int) -> bool:
        is_clients = self.trusts_client and index in self.own
        return not (is_clients or self.spec.nodes[index].is_constant)

    # What each of those steps costs, for one input.

    def estimate(self, total: Estimate) -> None:
        entered = [self.spec.nodes[index] for index in self.entered]
        self.estimate_entering(total, sum(node.size * node.bits for node in entered))
        for step in self.rounds:
            self.estimate_round(total, step)
        total.receive(self.answer_bits)
        total.memory += 2 * LABEL_BYTES * self.answer_bits

    def estimate_entering(self, total: Estimate, wires: int) -> None:
        """Add the cost of bringing this many of the client's bits into the circuit."""
        self.circuit.ot.estimate(total, wires)
        total.memory += 2 * LABEL_BYTES * wires

    def estimate_round(self, total: Estimate, step: Round) -> None:
        """Add the cost of one round."""
        ends = [self.spec.nodes[run[-1]] for run in step.runs]
        for run in step.runs:
            self.estimate_run(total, run)
        self.circuit.ot.estimate(total, sum(end.size * end.bits for end in ends))
        for end in ends:
            self.estimate_adding(total, end)
        for index in step.circuits:
            node = self.spec.nodes[index]
            operands = self.spec.operands(node)
            self.circuit.estimate(total, node.operation.cost(node, *operands))
            total.memory += LABEL_BYTES * wires_held(node, operands)

    def estimate_run(self, total: Estimate, run: Run) -> None:
        """Add the cost of computing a run as shares."""
        bits, terms = self.run_bits[run[-1]], set()
        for index in run:
            total.memory += SHARE_BYTES * self.spec.nodes[index].size
            if self.is_product(index):
                self.estimate_product(total, index, bits)
            else:
                terms.update(self.spec.nodes[index].operands)
        for index in filter(self._is_only_on_wires, terms.difference(run)):
            node = self.spec.nodes[index]
            self.gilboa.estimate(total, node.size * node.bits, self.matrices_for(1, bits))

    def estimate_adding(self, total: Estimate, end: Node) -> None:
        """Add the cost of summing a node's two shares inside the circuit."""
        self.circuit.estimate(total, Work(gates=end.size * (end.bits - 1)))
        total.memory += 2 * LABEL_BYTES * end.size * end.bits

    def estimate_product(self, total: Estimate, index: int, bits: int) -> None:
        """Add the cost of one node's private product."""
        node = self.spec.nodes[index]
        if isinstance(node.operation, indexing.Lookup):
            table_bits = index_bits(self.spec.nodes[node.operands[0]].shape[-1])
            for weights in self.matrices_for(1, bits):
                self.lookup.estimate(total, node.size * weights.rows, table_bits, weights.bits)
            total.memory += LABEL_BYTES * node.size * table_bits
            return
        gates, wires, rows = products.sizes(self.spec, node)
        self.circuit.estimate(total, Work(gates=gates))
        self.gilboa.estimate(total, wires, self.matrices_for(rows, bits))
        # A map reads its operand's wires where they lie. Other products copy theirs.
        copied = 0 if isinstance(node.operation, Map) else wires
        total.memory += LABEL_BYTES * (4 * gates + copied)

    def matrices_for(self, rows: int, bits: int) -> list[Weights]:
        """Return the sizes of all that is multiplied for so many rows of a product."""
        return [Weights(rows, bits, None)]

"""Runs a plan so that a client who cheats learns no more than the answer to one valid input.

All that the client supplies is its input and its shares, by checked oblivious transfer. Everything else
is computed on wires. An input out of range, or a share that is not the one the protocol gave, turns the
answer into noise. The numbered steps are those of binding.py.
"""

import numpy as np

from ..core.party import Steps
from ..plan.node import Node
from ..plan.operations.linear import Linear
from ..plan.work import Comparisons, Estimate, Work
from ..selection.engine import Numbers
from ..selection.workspace import Workspace
from . import products
from .binding import Binding, CheckSize, pad
from .garbled_engine import numbers, wires
from .gilboa import Vectors, Weights
from .products import Factors
from .schedule import Run
from .share_engine import INPUT, ShareEngine


class OtEngine(ShareEngine):
    """Computes linear steps by oblivious transfer, and checks the client. It goes with `GarbledEngine`."""

    trusts_client = False

    def run(self, work: Workspace) -> Steps[list[Numbers]]:
        self._bindings: dict[int, Binding] = {}
        self._keys: list[np.ndarray] = []
        results = yield from super().run(work)
        return self.padded(results, work.batch) if self._keys else results

    def enter(self, work: Workspace) -> Steps[None]:
        yield from super().enter(work)
        if _limits_to_check(self.spec.nodes[INPUT]):
            with self.party.phase("input"):
                yield from self.check_range(work)

    def check_range(self, work: Workspace) -> Steps[None]:
        """Compute whether each element of the input is out of range, and bind that bit to zero."""
        x, values = self.spec.nodes[INPUT], work.numbers[INPUT]
        outside = []
        for limit in _limits_to_check(x):
            edge = work.from_server(np.array(limit), x.width, x.shape)
            lesser, greater = (values, edge) if limit == x.low else (edge, values)
            outside.append(wires((yield from self.circuit.less(lesser, greater))))
        # No value is beyond both limits, so XOR serves for OR.
        either = numbers(np.bitwise_xor.reduce(outside))
        binding = self._new_binding(work, INPUT, value_bits=1)
        yield from self._finish_binding(binding, INPUT, products.as_vectors(either.lanes, x.size))

    def share_of_run(self, work: Workspace, run: Run) -> Steps[np.ndarray]:
        """Step 1, and then the run itself, whose products take step 2."""
        end = run[-1]
        self._binding = self._bindings[end] = self._new_binding(work, end, self.spec.nodes[end].bits)
        if self.serving:
            for index in reversed(run):
                self._pass_coefficients_back(index)
        return super().share_of_run(work, run)

    def multiply(self, work: Workspace, index: int, factors: Factors, bits: int) -> Steps[np.ndarray]:
        """Step 2, for a product."""
        matrices = [Weights(factors.rows, bits, factors.matrix), self._binding.weights_for(index, factors)]
        share, check = yield from self.gilboa.run(factors.x, matrices)
        self._binding.add(check)
        return share.reshape(work.batch, -1)

    def look_up(
        self, work: Workspace, index: int, bits: int, factors: np.ndarray | None = None
    ) -> Steps[np.ndarray]:
        """Step 2, for a look-up: each r has a table of its own, on the same wires."""
        binding, size = self._binding, self._binding.size
        for row in range(size.rows):
            coefficients = binding.coefficients[index][row :: size.rows] if self.serving else None
            scaled = yield from super().look_up(work, index, size.bits, coefficients)
            binding.share[:, row] += scaled.sum(axis=1)
        return (yield from super().look_up(work, index, bits))

    def servers_share(self, index: int, values: np.ndarray) -> np.ndarray:
        """Step 2, for what the server alone adds."""
        share = super().servers_share(index, values)
        self._binding.add_known(index, share)
        return share

    def load(self, work: Workspace, runs: list[Run]) -> Steps[None]:
        yield from super().load(work, runs)
        ends = [run[-1] for run in runs]
        with work.phase(self.spec.nodes[ends[0]], "binding"):
            for index in ends:
                yield from self.bind(work, index)

    def bind(self, work: Workspace, index: int) -> Steps[None]:
        """Step 3, for a node that has just been loaded."""
        loaded = products.on_wires(work, index, self.spec.nodes[index].size)
        return self._finish_binding(self._bindings.pop(index), index, loaded)

    def padded(self, results: list[Numbers], batch: int) -> list[Numbers]:
        """Step 4: XOR this party's pad into the colours of the answer's wires. Decoding reads only those."""
        unused, padded = pad(self._keys, self.answer_bits), []
        for index, result in zip(self.spec.outputs, results, strict=True):
            node, labels = self.spec.nodes[index], wires(result).copy()
            own_pad, unused = np.split(unused, [node.size * node.bits], axis=1)
            low_words = labels[: node.bits, ::2]
            low_words ^= own_pad.reshape(batch * node.size, node.bits).T
            padded.append(numbers(labels))
        return padded

    def _new_binding(self, work: Workspace, index: int, value_bits: int) -> Binding:
        binding = Binding(CheckSize.of(value_bits, self.answer_bits), work.batch)
        if self.serving:
            binding.draw(self.party.entropy, index, self.spec.nodes[index].size)
        return binding

    def _pass_coefficients_back(self, index: int) -> None:
        node = self.spec.nodes[index]
        if not self.is_product(index) and isinstance(node.operation, Linear):
            for term in node.operation.terms(node, *self.spec.operands(node)):
                self._binding.pass_back(index, term, self.spec.nodes[term.operand].size)

    def _finish_binding(self, binding: Binding, index: int, loaded: Vectors) -> Steps[None]:
        (share,) = yield from self.gilboa.run(loaded, [binding.weights_for_loaded(index)])
        binding.add(share)
        self._keys.append(binding.key(self.serving))

    def estimate_entering(self, total: Estimate, wires: int) -> None:
        super().estimate_entering(total, wires)
        x = self.spec.nodes[INPUT]
        if limits := _limits_to_check(x):
            self.circuit.estimate(total, Work(tuple(Comparisons(x.size, x.bits) for _ in limits)))
            self.gilboa.estimate(total, x.size, [self._check_rows(value_bits=1)])

    def estimate_adding(self, total: Estimate, end: Node) -> None:
        super().estimate_adding(total, end)
        self.gilboa.estimate(total, end.size * end.bits, [self._check_rows(end.bits)])

    def matrices_for(self, rows: int, bits: int) -> list[Weights]:
        return [*super().matrices_for(rows, bits), self._check_rows(bits)]

    def _check_rows(self, value_bits: int) -> Weights:
        check = CheckSize.of(value_bits, self.answer_bits)
        return Weights(check.rows, check.bits, None)


def _limits_to_check(x: Node) -> list[int]:
    """Return the ends of the input's range that its wires could pass."""
    limits = []
    if x.low > x.width.base:
        limits.append(x.low)
    if x.high < x.width.top:
        limits.append(x.high)
    return limits

"""Runs a plan so that a client who cheats learns no more than the answer to one valid input.

All that the client supplies is its input and its shares, by checked oblivious transfer. Everything else
is computed on wires. An input out of range, or a share that is not the one the protocol gave, turns the
answer into noise: see binding.py.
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
from .share_engine import ShareEngine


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
        if _limits(self.spec.nodes[0]):
            with self.party.phase("input"):
                yield from self.check_range(work)

    def check_range(self, work: Workspace) -> Steps[None]:
        """The wires can hold more than the input's range. Whether they do is a value that must be zero."""
        x, values, outside = self.spec.nodes[0], work.numbers[0], []
        for limit in _limits(x):
            edge = work.from_server(np.array(limit), x.width, x.shape)
            outside.append(
                (yield from self.circuit.less(*((values, edge) if limit == x.low else (edge, values))))
            )
        either = numbers(np.bitwise_xor.reduce([wires(bits) for bits in outside]))
        binding = self._new_binding(work, 0, value_bits=1)
        yield from self._close(binding, 0, Vectors(either.lanes.reshape(1, work.batch, -1), [1]))

    def load(self, work: Workspace, runs: list[list[int]]) -> Steps[None]:
        yield from super().load(work, runs)
        with work.phase(self.spec.nodes[runs[0][-1]], "binding"):
            for index in (run[-1] for run in runs):
                yield from self.bind(work, index)

    def bind(self, work: Workspace, index: int) -> Steps[None]:
        """Finish the check of a node that has just been loaded."""
        loaded = products.on_wires(work, index, self.spec.nodes[index].size)
        return self._close(self._bindings.pop(index), index, loaded)

    def share_of_run(self, work: Workspace, run: list[int]) -> Steps[np.ndarray]:
        spec, end = self.spec, run[-1]
        self._binding = self._bindings[end] = self._new_binding(work, end, spec.nodes[end].bits)
        for index in reversed(run) if self.serving else ():
            node = spec.nodes[index]
            if not self.is_product(index) and isinstance(node.operation, Linear):
                for term in node.operation.terms(node, *spec.operands(node)):
                    self._binding.pass_back(index, term, spec.nodes[term.operand].size)
        return super().share_of_run(work, run)

    def multiply(self, work: Workspace, index: int, factors: Factors, bits: int) -> Steps[np.ndarray]:
        wanted = [Weights(factors.rows, bits, factors.matrix), self._binding.weights_for(index, factors)]
        share, check = yield from self.gilboa.run(factors.x, wanted)
        self._binding.add(check)
        return share.reshape(work.batch, -1)

    def look_up(
        self, work: Workspace, index: int, bits: int, factors: np.ndarray | None = None
    ) -> Steps[np.ndarray]:
        binding, size = self._binding, self._binding.size
        for row in range(size.rows):
            coefficients = binding.coefficients[index][row :: size.rows] if self.serving else None
            binding.share[:, row] += (yield from super().look_up(work, index, size.bits, coefficients)).sum(
                axis=1
            )
        return (yield from super().look_up(work, index, bits))

    def servers_share(self, index: int, values: np.ndarray) -> np.ndarray:
        share = super().servers_share(index, values)
        self._binding.add_known(index, share)
        return share

    def padded(self, results: list[Numbers], batch: int) -> list[Numbers]:
        """Each party XORs its pad into the colours of the answer's wires. Decoding reads only those."""
        pads, start, padded = pad(self._keys, self.answer_bits), 0, []
        for index, result in zip(self.spec.outputs, results, strict=True):
            node, labels = self.spec.nodes[index], wires(result).copy()
            part = pads[:, start : (start := start + node.size * node.bits)]
            labels[: node.bits, ::2] ^= part.reshape(batch * node.size, node.bits).T
            padded.append(numbers(labels))
        return padded

    def _new_binding(self, work: Workspace, index: int, value_bits: int) -> Binding:
        binding = Binding(CheckSize.of(value_bits, self.answer_bits), work.batch)
        if self.serving:
            binding.draw(self.party.entropy, index, self.spec.nodes[index].size)
        return binding

    def _close(self, binding: Binding, index: int, loaded: Vectors) -> Steps[None]:
        binding.add(*(yield from self.gilboa.run(loaded, [binding.weights_for_loaded(index)])))
        self._keys.append(binding.key(self.serving))

    def estimate_entering(self, total: Estimate, wires: int) -> None:
        super().estimate_entering(total, wires)
        x = self.spec.nodes[0]
        if limits := _limits(x):
            self.circuit.estimate(total, Work((Comparisons(x.size, x.bits),) * len(limits)))
            self.gilboa.estimate(total, x.size, self.wanted(0, 1))

    def estimate_adding(self, total: Estimate, end: Node) -> None:
        super().estimate_adding(total, end)
        self.gilboa.estimate(total, end.size * end.bits, self.wanted(0, end.bits))

    def wanted(self, rows: int, bits: int) -> list[Weights]:
        check = CheckSize.of(bits, self.answer_bits)
        return [Weights(rows, bits, None), Weights(check.rows, check.bits, None)]


def _limits(x: Node) -> list[int]:
    """The ends of the input's range that its wires could pass."""
    return [limit for limit, edge in ((x.low, x.width.base), (x.high, x.width.top)) if limit != edge]

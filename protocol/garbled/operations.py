"""The operations of a plan as garbled circuits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.party import Steps
from ..crypto.labels import LABEL, spread
from ..plan.node import Node, PublicValue, Width, common_width, index_bits
from ..plan.operations import arithmetic, indexing, layout, logic, maps, selections
from ..selection.engine import Numbers
from ..selection.operations import SHARED_RUNNERS, Runner, Runners, interleaved, tagged
from ..selection.top_k import top_k
from ..selection.workspace import Workspace
from . import circuits
from .circuits import Wires, resized
from .garbled_engine import GarbledEngine, numbers, wires
from .garbling import Gates
from .weighted_mean import weighted_mean

RUNNERS: Runners = dict(SHARED_RUNNERS)


class Operands:
    """A node's operands as wires, broadcast to its shape."""

    def __init__(self, work: Workspace, node: Node) -> None:
        self.work, self.node, self.nodes = work, node, work.spec.operands(node)

    def held(self, position: int, width: Width) -> Wires:
        """Counted from the base of `width`, which keeps their order."""
        return wires(self.work.read(self.node.operands[position], width, self.node.shape))

    def residues(self, position: int, bits: int) -> Wires:
        """Modulo 2^bits, which is two's complement."""
        return self.held(position, Width(bits))

    def bit(self, position: int) -> Wires:
        return self.residues(position, 1)[0]

    def is_negative(self, gates: Gates, position: int) -> Wires:
        operand = self.nodes[position]
        width = Width.holding(min(operand.low, -1), operand.high)
        return gates.not_(self.held(position, width)[-1])


Circuit = Callable[[Gates, Any, Operands], Steps[Wires]]


def circuit_for(*operations: type) -> Callable[[Circuit], Circuit]:
    """Register a circuit that gives its node's values modulo 2^bits."""

    def register(circuit: Circuit) -> Circuit:
        def run(work: Workspace, node: Node) -> Steps[Numbers]:
            engine = work.engine
            assert isinstance(engine, GarbledEngine)
            residues = yield from engine.run(circuit(engine.gates, node, Operands(work, node)))
            return engine.rebased(residues, Width(node.bits), node.width)

        RUNNERS.update(dict.fromkeys(operations, run))
        return circuit

    return register


def runner_for(*operations: type) -> Callable[[Runner], Runner]:
    """Register a function that gives its node's `Numbers` itself."""

    def register(run: Runner) -> Runner:
        RUNNERS.update(dict.fromkeys(operations, run))
        return run

    return register


@circuit_for(arithmetic.Add, maps.Distances)
def _add(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    return circuits.add(gates, x.residues(0, node.bits), x.residues(1, node.bits))


@circuit_for(arithmetic.Subtract)
def _subtract(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    return circuits.subtract(gates, x.residues(0, node.bits), x.residues(1, node.bits))


@circuit_for(arithmetic.Multiply)
def _multiply(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    """By a bit, or by a public array, where a shifted copy is added for each bit of the factor."""
    factor = x.nodes[1].operation
    if not isinstance(factor, PublicValue):
        bit, other = (0, 1) if x.nodes[0].is_bit else (1, 0)
        return (yield from gates.and_(x.bit(bit), x.residues(other, node.bits)))
    factors, a = np.broadcast_to(factor.array, (x.work.batch, *node.shape)).ravel(), x.residues(0, node.bits)
    product = None
    for shift in range(node.bits):
        if (is_set := np.abs(factors).astype(np.int64) >> shift & 1).any():
            term = resized(a, node.bits, shift=shift) & spread(is_set)
            product = term if product is None else (yield from circuits.add(gates, product, term))
    if product is None:
        return resized(a[:0], node.bits)
    if factors.min() >= 0:
        return product
    return (yield from circuits.negate_if(gates, gates.constant((factors < 0).view(np.uint8)), product))


@circuit_for(arithmetic.Sum)
def _sum(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    bits, signed = x.nodes[0].width
    terms, _ = interleaved(x.work, node, Width(bits))
    return circuits.total(
        gates, wires(terms).reshape(bits, x.nodes[0].shape[-1], -1), node.bits, signed=signed
    )


@circuit_for(arithmetic.ShiftRight)
def _shift_right(gates: Gates, node: Node[arithmetic.ShiftRight], x: Operands) -> Steps[Wires]:
    yield from ()
    return x.residues(0, node.operation.count + node.bits)[node.operation.count :]


@circuit_for(arithmetic.FloorDivide)
def _floor_divide(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    """The divisor is made positive. Then for a < 0, ⌊a / b⌋ is the complement of ⌊¬a / b⌋."""
    bits = arithmetic.quotient_bits(*x.nodes)
    a, b = x.residues(0, bits + 1), x.residues(1, x.nodes[1].bits)
    if x.nodes[1].low < 0:
        flip = x.is_negative(gates, 1)
        a, b = (
            (yield from circuits.negate_if(gates, flip, a)),
            (yield from circuits.negate_if(gates, flip, b)),
        )
    sign = a[-1]
    return resized((yield from circuits.divide(gates, a[:-1] ^ sign, b, bits)), node.bits) ^ sign


@circuit_for(logic.IsZero)
def _is_zero(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    return resized((yield from circuits.is_zero(gates, x.residues(0, x.nodes[0].bits)))[None], node.bits)


@circuit_for(logic.And)
def _and(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    return gates.and_(x.bit(0), x.residues(1, node.bits))


@circuit_for(logic.Xor)
def _xor(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    yield from ()
    return x.residues(0, node.bits) ^ x.residues(1, node.bits)


@circuit_for(logic.Where)
def _where(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    return circuits.choose(gates, x.bit(0), x.residues(1, node.bits), x.residues(2, node.bits))


@circuit_for(logic.Minimum, logic.Maximum)
def _minimum_or_maximum(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    width = common_width(*x.nodes)
    below = yield from circuits.less(gates, x.held(0, width), x.held(1, width))
    first = gates.not_(below) if isinstance(node.operation, logic.Maximum) else below
    return (yield from circuits.choose(gates, first, x.residues(0, node.bits), x.residues(1, node.bits)))


@circuit_for(logic.Absolute)
def _absolute(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    return circuits.negate_if(gates, x.is_negative(gates, 0), x.residues(0, node.bits))


@circuit_for(maps.Thermometer)
def _thermometer(gates: Gates, node: Node[maps.Thermometer], x: Operands) -> Steps[Wires]:
    levels = node.operation.levels
    values = wires(x.work.read(node.operands[0], Width(index_bits(levels))))
    above = (yield from circuits.thermometer(gates, values))[: levels - 1]
    return circuits.extended(above.view(LABEL).T.reshape(1, -1).view(np.uint64), node.bits, signed=False)


@circuit_for(indexing.Lookup)
def _select(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    """For a table that is small, or that is itself a secret of neither party."""
    length = x.nodes[0].shape[-1]
    table = x.work.read(node.operands[0], Width(node.bits), (*node.shape, length))
    entries = wires(table.transposed(len(table) // length)).reshape(node.bits, length, -1)
    padded = np.pad(entries, [(0, 0), (0, 2 ** index_bits(length) - length), (0, 0)])
    return circuits.select(gates, x.residues(1, index_bits(length)), padded)


@runner_for(layout.Reshape, layout.Transpose, layout.Broadcast, layout.Slice, layout.Take)
def _rearrange(work: Workspace, node: Node[layout.Rearrange]) -> Steps[Numbers]:
    yield from ()
    operand, sources = work.spec.nodes[node.operands[0]], node.operation.sources(*work.spec.operands(node))
    moved = work.read(node.operands[0])
    moved = moved if sources is None else moved.picked(work.batch, sources)
    return work.engine.rebased(moved, operand.width, node.width)


@runner_for(layout.Concatenate)
def _concatenate(work: Workspace, node: Node[layout.Concatenate]) -> Steps[Numbers]:
    yield from ()
    axis = node.operation.axis
    parts = [
        work.read(index, node.width).lanes.reshape(node.bits, work.batch, *node.shape[:axis], -1)
        for index in node.operands
    ]
    return Numbers(np.concatenate(parts, axis=-1).reshape(node.bits, -1), node.bits)


@circuit_for(selections.NearestMean)
def _nearest_mean(gates: Gates, node: Node[selections.NearestMean], x: Operands) -> Steps[Wires]:
    """A key is a distance above its targets, the first target highest."""
    work, k, bits, count = x.work, node.operation.k, node.operation.target_bits, node.shape[-1]
    (keys, groups), targets = interleaved(work, node, Width(x.nodes[0].bits)), work.known(node.operands[1])
    for target in range(count):
        keys = tagged(work, keys, None if targets is None else targets[:, target], bits, groups)
    nearest = wires((yield from top_k(work.engine, keys, k, groups))).reshape(keys.bits, k, -1)
    their_targets = nearest[: count * bits].reshape(count, bits, k, -1)[::-1].transpose(1, 2, 0, 3)
    with gates.party.phase("weighted-mean"):
        means = yield from weighted_mean(
            gates, nearest[count * bits :], their_targets, node.operation.precision
        )
        yield from gates.flush()
    return resized(wires(numbers(means.reshape(bits, -1)).transposed(count)), node.bits)

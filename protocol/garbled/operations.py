"""The operations of a plan as garbled circuits. `RUNNERS` has a function for each.

A function that sends nothing begins with `yield from ()`, since it must be a generator all the same.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.party import Steps
from ..crypto import words
from ..crypto.labels import LABEL, bit_masks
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

COPIES = 4
"""How many copies of a node's labels a circuit holds at once."""


class Operands:
    """Reads a node's operands as wires, broadcast to its shape."""

    def __init__(self, work: Workspace, node: Node) -> None:
        self.work, self.node, self.nodes = work, node, work.spec.operands(node)

    def held(self, position: int, width: Width) -> Wires:
        """Return an operand counted from the base of `width`, so that its values keep their order."""
        return wires(self.work.read(self.node.operands[position], width, self.node.shape))

    def residues(self, position: int, bits: int) -> Wires:
        """Return an operand modulo 2^bits, which is two's complement."""
        return self.held(position, Width(bits))

    def bit(self, position: int) -> Wires:
        """Return an operand that is 0 or 1."""
        return self.residues(position, 1)[0]

    def is_negative(self, gates: Gates, position: int) -> Wires:
        """Return whether an operand is below zero."""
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


@circuit_for(arithmetic.Subtract, arithmetic.Margin)
def _subtract(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    return circuits.subtract(gates, x.residues(0, node.bits), x.residues(1, node.bits))


@circuit_for(arithmetic.Multiply)
def _multiply(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    """Multiply by a public array or by a bit. Other products are done on shares."""
    factor = x.nodes[1].operation
    if isinstance(factor, PublicValue):
        factors = np.broadcast_to(factor.array, (x.work.batch, *node.shape)).ravel()
        return _times_public(gates, x.residues(0, node.bits), factors)
    bit, other = (0, 1) if x.nodes[0].is_bit else (1, 0)
    return gates.and_(x.bit(bit), x.residues(other, node.bits))


def _times_public(gates: Gates, a: Wires, factors: np.ndarray) -> Steps[Wires]:
    """Add a shifted copy of a for each bit that is set in any factor's size, and then mend the signs."""
    bits = len(a)
    factor_bits = words.to_bits(np.abs(factors), bits)
    shifts = [shift for shift in range(bits) if factor_bits[shift].any()]
    terms = (resized(a, bits, shift=shift) & bit_masks(factor_bits[shift]) for shift in shifts)
    product = next(terms, circuits.zeros_like(a, bits))
    for term in terms:
        product = yield from circuits.add(gates, product, term)
    if factors.min() >= 0:
        return product
    return (yield from circuits.negate_if(gates, gates.constant((factors < 0).view(np.uint8)), product))


@circuit_for(arithmetic.Sum)
def _sum(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    bits, signed = x.nodes[0].width
    terms, _ = interleaved(x.work, node, Width(bits))
    by_term = wires(terms).reshape(bits, x.nodes[0].shape[-1], -1)
    return circuits.total(gates, by_term, node.bits, signed=signed)


@circuit_for(arithmetic.ShiftRight)
def _shift_right(gates: Gates, node: Node[arithmetic.ShiftRight], x: Operands) -> Steps[Wires]:
    yield from ()
    return x.residues(0, node.operation.count + node.bits)[node.operation.count :]


@circuit_for(arithmetic.FloorDivide)
def _floor_divide(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    bits = arithmetic.quotient_bits(*x.nodes)
    a, b = x.residues(0, bits + 1), x.residues(1, x.nodes[1].bits)
    if x.nodes[1].low < 0:
        b_is_negative = x.is_negative(gates, 1)
        a = yield from circuits.negate_if(gates, b_is_negative, a)
        b = yield from circuits.negate_if(gates, b_is_negative, b)
    # Now b > 0. For a < 0, ⌊a / b⌋ is the complement of ⌊¬a / b⌋.
    sign = a[-1]
    quotient = yield from circuits.divide(gates, a[:-1] ^ sign, b, bits)
    return resized(quotient, node.bits) ^ sign


@circuit_for(logic.IsZero)
def _is_zero(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    bit = yield from circuits.is_zero(gates, x.residues(0, x.nodes[0].bits))
    return resized(bit[None], node.bits)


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
def _minimum_or_maximum(gates: Gates, node: Node[logic.Minimum], x: Operands) -> Steps[Wires]:
    width = common_width(*x.nodes)
    if cut := node.operation.round_cut(*x.nodes):
        limit = wires(x.work.from_server(np.array(cut.value), width, node.shape))
        below = yield from circuits.less(gates, x.held(0, width)[cut.zeros :], limit[cut.zeros :])
    else:
        below = yield from circuits.less(gates, x.held(0, width), x.held(1, width))
    takes_first = gates.not_(below) if isinstance(node.operation, logic.Maximum) else below
    return (
        yield from circuits.choose(gates, takes_first, x.residues(0, node.bits), x.residues(1, node.bits))
    )


@circuit_for(logic.Absolute)
def _absolute(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    return circuits.negate_if(gates, x.is_negative(gates, 0), x.residues(0, node.bits))


@circuit_for(maps.Thermometer)
def _thermometer(gates: Gates, node: Node[maps.Thermometer], x: Operands) -> Steps[Wires]:
    levels = node.operation.levels
    values = wires(x.work.read(node.operands[0], Width(index_bits(levels))))
    above = (yield from circuits.thermometer(gates, values))[: levels - 1]
    value_by_value = above.view(LABEL).T.reshape(1, -1).view(np.uint64)
    return circuits.extended(value_by_value, node.bits, signed=False)


@circuit_for(indexing.Lookup)
def _select(gates: Gates, node: Node, x: Operands) -> Steps[Wires]:
    """Look up in a table that is small, or that neither party knows. Other tables go to lookup.py."""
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
    if sources is not None:
        moved = moved.picked(work.batch, sources)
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
    work, operation, target_count = x.work, node.operation, node.shape[-1]
    k, bits = operation.k, operation.target_bits
    # A key is a distance with its targets below it, the first target highest.
    keys, groups = interleaved(work, node, Width(x.nodes[0].bits))
    targets = work.known(node.operands[1])
    for target in range(target_count):
        keys = tagged(work, keys, None if targets is None else targets[:, target], bits, groups)
    nearest = wires((yield from top_k(work.engine, keys, k, groups))).reshape(keys.bits, k, -1)

    tags, distances = np.split(nearest, [target_count * bits])
    their_targets = tags.reshape(target_count, bits, k, -1)[::-1].transpose(1, 2, 0, 3)
    with gates.party.phase("weighted-mean"):
        means = yield from weighted_mean(gates, distances, their_targets, operation.precision)
        yield from gates.flush()
    by_group = numbers(means.reshape(bits, -1)).transposed(target_count)
    return resized(wires(by_group), node.bits)


def wires_held(node: Node, operands: list[Node]) -> int:
    """Return a bound on the labels that a node's circuit holds at once."""
    work = node.operation.cost(node, *operands)
    if not work.comparisons and not work.gates:
        return node.size * node.bits
    bits = max(x.bits for x in (node, *operands))
    if isinstance(node.operation, indexing.Lookup):
        return COPIES * (work.gates + node.size * bits)
    key_bits = max((comparisons.bits for comparisons in work.comparisons), default=bits)
    elements = max(node.size, *(operand.size for operand in operands if not operand.is_constant))
    return COPIES * max(elements * key_bits, min(work.gates, elements * bits * bits))

"""Puts each product of a plan into the form that Gilboa's protocol takes: weights times numbers on wires."""

from typing import NamedTuple

import numpy as np

from ..core.party import Steps
from ..crypto.labels import LABEL
from ..plan.node import Node, Width
from ..plan.operations.maps import Map, SquaredNorm
from ..plan.spec import Spec
from ..selection.workspace import Workspace
from .garbled_engine import wires
from .garbling import Gates
from .gilboa import Vectors

_ONE = np.ones((1, 1), np.uint8)


class Factors(NamedTuple):
    """A node's elements are those of the server's `matrix` times each vector of x, one after another."""

    x: Vectors
    rows: int
    matrix: np.ndarray | None


class FactorSizes(NamedTuple):
    """For one input: the AND gates that make a node's factors, the wires of x, and the matrix's rows."""

    gates: int
    wires: int
    rows: int


def as_vectors(lanes: np.ndarray, columns: int = 1, base: int = 0) -> Vectors:
    """Return unsigned numbers, given as a row of labels for each bit, as vectors of so many columns."""
    bits = len(lanes)
    return Vectors(lanes.reshape(bits, -1, columns), [1 << place for place in range(bits)], base)


def on_wires(work: Workspace, index: int, columns: int, shape: tuple[int, ...] | None = None) -> Vectors:
    """Return a node's values as vectors of so many columns, after broadcasting them to `shape`."""
    return as_vectors(work.read(index, shape=shape).lanes, columns, work.spec.nodes[index].width.base)


def times_one(work: Workspace, index: int) -> Factors:
    """Return factors whose product is a node itself, which turns its wires into shares."""
    return Factors(on_wires(work, index, 1), 1, _ONE)


def factors(gates: Gates, work: Workspace, index: int) -> Steps[Factors]:
    """Return the factors of a map, a squared norm or a multiplication."""
    node = work.spec.nodes[index]
    first, last = node.operands[0], node.operands[-1]
    if isinstance(node.operation, Map):
        matrix = work.plan.affine_map(index)[0] if work.plan else None
        columns = work.spec.nodes[first].shape[-1]
        return Factors(on_wires(work, first, columns), node.shape[-1], matrix)
    if work.spec.nodes[last].is_constant:
        # Each element is a vector of one column, with a matrix of its own.
        matrices = work.known(last)
        if matrices is not None:
            matrices = np.broadcast_to(matrices, (work.batch, *node.shape)).reshape(-1, 1, 1)
        return Factors(on_wires(work, first, 1, node.shape), 1, matrices)
    return (yield from _factors_of_two_secrets(gates, work, node))


def sizes(spec: Spec, node: Node) -> FactorSizes:
    """Return the sizes of what `factors` gives for a node."""
    first, last = spec.nodes[node.operands[0]], spec.nodes[node.operands[-1]]
    if isinstance(node.operation, Map):
        return FactorSizes(gates=0, wires=first.size * first.bits, rows=node.shape[-1])
    if last.is_constant:
        return FactorSizes(gates=0, wires=node.size * first.bits, rows=1)
    count = max(first.size, node.size)
    gates = count * len(_bit_pairs(spec, node)[0])
    own_bits = count * first.bits if first is last else 0
    return FactorSizes(gates, wires=gates + own_bits, rows=1)


def _factors_of_two_secrets(gates: Gates, work: Workspace, node: Node) -> Steps[Factors]:
    """A product of two secrets is a weighted sum of the ANDs of their bits."""
    first, last = node.operands[0], node.operands[-1]
    is_norm = isinstance(node.operation, SquaredNorm)
    shape = work.spec.nodes[first].shape if is_norm else node.shape
    a, a_places = _twos_complement(work, first, shape)
    b, b_places = _twos_complement(work, last, shape)

    from_a, from_b = _bit_pairs(work.spec, node)
    terms = yield from gates.and_(a[from_a], b[from_b])
    yield from gates.flush()
    places = [a_places[i] * b_places[j] for i, j in zip(from_a, from_b, strict=True)]
    if first == last:
        # In a square, each pair of different bits comes twice, and a bit AND itself is that bit.
        terms = np.concatenate([terms, a])
        places = [2 * place for place in places] + [place * place for place in a_places]

    columns = shape[-1] if is_norm else 1
    labels = terms.view(LABEL).reshape(len(places), -1, columns)
    return Factors(Vectors(labels, places), 1, np.broadcast_to(_ONE, (1, columns)))


def _bit_pairs(spec: Spec, node: Node) -> tuple[np.ndarray, ...]:
    """Return the places of the bits to AND, in each of the two operands."""
    a, b = spec.nodes[node.operands[0]], spec.nodes[node.operands[-1]]
    if a is b:
        return np.triu_indices(a.bits, 1)
    return tuple(np.indices((a.bits, b.bits)).reshape(2, -1))


def _twos_complement(work: Workspace, index: int, shape: tuple[int, ...]) -> tuple[np.ndarray, list[int]]:
    """Return a node's wires in two's complement, and their place values."""
    bits, signed = work.spec.nodes[index].width
    places = [1 << place for place in range(bits)]
    if signed:
        places[-1] = -places[-1]
    return wires(work.read(index, Width(bits), shape)), places

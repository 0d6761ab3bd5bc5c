"""Each product of a plan, in the one form that Gilboa's protocol takes: weights times numbers on wires."""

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

ONE = np.ones((1, 1), np.uint8)


class Factors(NamedTuple):
    """The node's elements are those of `matrix` times each vector of x, one vector after another."""

    x: Vectors
    rows: int
    matrix: np.ndarray | None


def on_wires(work: Workspace, index: int, columns: int, shape: tuple[int, ...] | None = None) -> Vectors:
    """A node's values as vectors of so many columns."""
    node = work.spec.nodes[index]
    labels = work.read(index, shape=shape).lanes.reshape(node.bits, -1, columns)
    return Vectors(labels, [1 << place for place in range(node.bits)], node.width.base)


def factors(gates: Gates, work: Workspace, index: int) -> Steps[Factors]:
    """The factors of a map, a squared norm or a multiplication."""
    node = work.spec.nodes[index]
    first, last = node.operands[0], node.operands[-1]
    if isinstance(node.operation, Map):
        matrix = work.plan.affine_map(index)[0] if work.plan else None
        return Factors(on_wires(work, first, work.spec.nodes[first].shape[-1]), node.shape[-1], matrix)
    if work.spec.nodes[last].is_constant:
        matrix = work.known(last)
        matrix = (
            None if matrix is None else np.broadcast_to(matrix, (work.batch, *node.shape)).reshape(-1, 1, 1)
        )
        return Factors(on_wires(work, first, 1, node.shape), 1, matrix)

    # A product of two secrets is linear in the ANDs of their bits.
    is_norm = isinstance(node.operation, SquaredNorm)
    shape = work.spec.nodes[first].shape if is_norm else node.shape
    (a, a_places), (b, b_places) = (_twos_complement(work, operand, shape) for operand in (first, last))
    i, j = _pairs(work.spec, node)
    terms = yield from gates.and_(a[i], b[j])
    yield from gates.flush()
    places = [a_places[m] * b_places[n] for m, n in zip(i, j, strict=True)]
    if first == last:
        terms, places = (
            np.concatenate([terms, a]),
            [2 * place for place in places] + [p * p for p in a_places],
        )
    columns = shape[-1] if is_norm else 1
    labels = terms.view(LABEL).reshape(len(places), -1, columns)
    return Factors(Vectors(labels, places), 1, np.broadcast_to(ONE, (1, columns)))


def size_of(spec: Spec, node: Node) -> tuple[int, int, int]:
    """For one input: the AND gates that `factors` takes, the wires that it gives, and their rows."""
    first, last = spec.nodes[node.operands[0]], spec.nodes[node.operands[-1]]
    if isinstance(node.operation, Map):
        return 0, first.size * first.bits, node.shape[-1]
    if last.is_constant:
        return 0, node.size * first.bits, 1
    count, pairs = max(first.size, node.size), len(_pairs(spec, node)[0])
    return count * pairs, count * (pairs + first.bits if first is last else pairs), 1


def _pairs(spec: Spec, node: Node) -> tuple[np.ndarray, ...]:
    """The pairs of bits to AND. A square needs each pair of different bits once."""
    a, b = spec.nodes[node.operands[0]], spec.nodes[node.operands[-1]]
    return np.triu_indices(a.bits, 1) if a is b else tuple(np.indices((a.bits, b.bits)).reshape(2, -1))


def _twos_complement(work: Workspace, index: int, shape: tuple[int, ...]) -> tuple[np.ndarray, list[int]]:
    bits, signed = work.spec.nodes[index].width
    places = [1 << place for place in range(bits)]
    if signed:
        places[-1] = -places[-1]
    return wires(work.read(index, Width(bits), shape)), places

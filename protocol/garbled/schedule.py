"""Which nodes of a plan are held as additive shares, which on wires, and in what order.

A *product* has the server's secrets as factors, or two secret factors, and gives shares. Sums of shares are
free, so they stay shares. A *run* is all the shares that lead to one value, which is then *loaded*: the
client puts its share on wires, and a circuit adds the server's. Independent loads share a round.
"""

from dataclasses import dataclass, field

from ..plan.node import Node, PublicValue
from ..plan.operations.arithmetic import Multiply
from ..plan.operations.indexing import Lookup
from ..plan.operations.layout import Rearrange
from ..plan.operations.linear import Linear
from ..plan.operations.maps import Map, SquaredNorm
from ..plan.spec import Spec

SMALL_TABLE = 16
"""A table of up to so many entries costs less in the circuit than the two flights of a transfer."""


@dataclass
class Round:
    """Its runs are loaded together, and then its `gates` are run. A run ends with the node to load."""

    runs: list[list[int]] = field(default_factory=list)
    gates: list[int] = field(default_factory=list)


def is_product(spec: Spec, node: Node) -> bool:
    """Whether the node's value comes as shares, even when its operands are on wires."""
    operation, operands = node.operation, spec.operands(node)
    if isinstance(operation, Multiply):
        a, b = operands
        return not isinstance(b.operation, PublicValue) if b.is_constant else not (a.is_bit or b.is_bit)
    if isinstance(operation, Lookup):
        return operands[0].is_constant and operands[0].shape[-1] > SMALL_TABLE
    return isinstance(operation, Map | SquaredNorm)


def schedule(spec: Spec, done: frozenset[int], given: frozenset[int]) -> list[Round]:
    """Order the nodes that are not `done` beforehand. The `given` ones come as shares from elsewhere."""
    nodes = {index: node for index, node in enumerate(spec.nodes) if node.operands and index not in done}
    products = {index for index, node in nodes.items() if index in given or is_product(spec, node)}
    ends = _ends_of_runs(spec, nodes, products, given)

    runs: dict[int, list[int]] = {}
    for index in sorted(ends):
        runs.setdefault(ends[index], []).append(index)

    # A value is on wires from its round onwards. A run takes one round more than the wires that it reads.
    rounds, ready = [Round()], dict[int, int]()
    for index, node in nodes.items():
        ready[index] = 0 if index in given else max(ready.get(operand, 0) for operand in node.operands)
        if index not in ends:
            rounds[ready[index]].gates.append(index)
        elif index in runs:
            ready[index] += 1
            if ready[index] == len(rounds):
                rounds.append(Round())
            rounds[ready[index]].runs.append(runs[index])
    return rounds


def _ends_of_runs(
    spec: Spec, nodes: dict[int, Node], products: set[int], given: frozenset[int]
) -> dict[int, int]:
    """For each node that is held as shares, the last node of its run."""
    sums: set[int] = set()
    for index, node in nodes.items():
        operation = node.operation
        is_sum = isinstance(operation, Linear) and operation.is_sum(*spec.operands(node))
        if is_sum and index not in products and any(i in sums or i in products for i in node.operands):
            sums.add(index)

    ends: dict[int, int] = {}
    for index in sorted(sums | products, reverse=True):
        readers = [reader for reader in spec.readers[index] if reader in nodes and reader not in given]
        wanted_by = {ends[reader] if reader in sums else None for reader in readers}
        if index not in spec.outputs and len(wanted_by) == 1 and (end := wanted_by.pop()) is not None:
            ends[index] = end
        elif index in sums and _copies(spec, nodes[index]):
            sums.remove(index)
        else:
            ends[index] = index

    # A run whose shares all turned out to be loaded already is cheaper in the circuit.
    with_products = {ends[index] for index in products}
    return {index: end for index, end in ends.items() if end in with_products}


def _copies(spec: Spec, node: Node) -> bool:
    """Whether it only repeats its operand's elements, which had better be loaded first."""
    return isinstance(node.operation, Rearrange) and node.size > spec.nodes[node.operands[0]].size

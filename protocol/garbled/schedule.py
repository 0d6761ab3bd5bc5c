"""Decides which nodes of a plan are held as additive shares, which on wires, and in what order.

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

Run = list[int]
"""The indices of a run's nodes, in order. The last is the one that is loaded."""


@dataclass
class Round:
    """Runs that are loaded together, and the nodes that can then be computed as circuits."""

    runs: list[Run] = field(default_factory=list)
    circuits: list[int] = field(default_factory=list)


def is_product(spec: Spec, node: Node) -> bool:
    """Return whether the node's value comes as shares, even when its operands are on wires."""
    operation, operands = node.operation, spec.operands(node)
    if isinstance(operation, Multiply):
        a, b = operands
        if b.is_constant:
            return not isinstance(b.operation, PublicValue)
        # Multiplying by a bit takes only one layer of gates.
        return not (a.is_bit or b.is_bit)
    if isinstance(operation, Lookup):
        table = operands[0]
        return table.is_constant and table.shape[-1] > SMALL_TABLE
    return isinstance(operation, Map | SquaredNorm)


def schedule(spec: Spec, done: frozenset[int], given: frozenset[int]) -> list[Round]:
    """Order the nodes that are not `done` beforehand. The `given` ones come as shares from elsewhere."""
    nodes = {index: node for index, node in enumerate(spec.nodes) if node.operands and index not in done}
    end_of = _ends_of_runs(spec, nodes, given)
    run_ending_at: dict[int, Run] = {}
    for index in sorted(end_of):
        run_ending_at.setdefault(end_of[index], []).append(index)

    # A value is on wires from its round onwards. A run takes one round more than the wires that it reads.
    rounds = [Round()]
    round_of: dict[int, int] = {}
    for index, node in nodes.items():
        number = 0 if index in given else max(round_of.get(operand, 0) for operand in node.operands)
        if index in run_ending_at:
            number += 1
            if number == len(rounds):
                rounds.append(Round())
            rounds[number].runs.append(run_ending_at[index])
        elif index not in end_of:
            rounds[number].circuits.append(index)
        round_of[index] = number
    return rounds


def _ends_of_runs(spec: Spec, nodes: dict[int, Node], given: frozenset[int]) -> dict[int, int]:
    """Return, for each node that is held as shares, the last node of its run."""
    products = {index for index, node in nodes.items() if index in given or is_product(spec, node)}
    sums = _sums_of_shares(spec, nodes, products)

    # Going backwards, a node joins the run of its readers, if they are all sums in one run.
    end_of: dict[int, int] = {}
    for index in sorted(sums | products, reverse=True):
        readers = [reader for reader in spec.readers[index] if reader in nodes and reader not in given]
        their_ends = {end_of[reader] for reader in readers if reader in sums}
        if index not in spec.outputs and sums.issuperset(readers) and len(their_ends) == 1:
            end_of[index] = their_ends.pop()
        elif index in sums and _only_repeats(spec, nodes[index]):
            # Loading its operand takes fewer wires.
            sums.remove(index)
        else:
            end_of[index] = index

    # A run whose shares all turned out to be loaded already is cheaper in the circuit.
    ends_with_products = {end_of[index] for index in products}
    return {index: end for index, end in end_of.items() if end in ends_with_products}


def _sums_of_shares(spec: Spec, nodes: dict[int, Node], products: set[int]) -> set[int]:
    """Return the nodes that only add up or rearrange products, or other such nodes."""
    sums: set[int] = set()
    for index, node in nodes.items():
        is_sum = isinstance(node.operation, Linear) and node.operation.is_sum(*spec.operands(node))
        reads_shares = any(operand in sums or operand in products for operand in node.operands)
        if is_sum and reads_shares and index not in products:
            sums.add(index)
    return sums


def _only_repeats(spec: Spec, node: Node) -> bool:
    return isinstance(node.operation, Rearrange) and node.size > spec.nodes[node.operands[0]].size

"""The operations of a plan that any selection engine can run. Each returns its node's `Numbers`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.party import Steps
from ..plan.node import Node, Operation, Width, index_bits
from ..plan.operations import logic, selections
from .argmin import argmin
from .engine import Numbers
from .top_k import top_k
from .vote import majority, pairwise_winner
from .workspace import Workspace

Runner = Callable[[Workspace, Node[Any]], Steps[Numbers]]
"""A function that computes one kind of node in a selection engine."""
Runners = dict[type[Operation], Runner]


def run_operation(runners: Runners, work: Workspace, index: int) -> Steps[None]:
    """Run one node with the runner for its operation, and keep its result."""
    node = work.spec.nodes[index]
    names_its_own_steps = isinstance(node.operation, selections.Ranking)
    with work.phase(node, "" if names_its_own_steps else node.operation.name):
        result = yield from runners[type(node.operation)](work, node)
    if result.bits < node.bits:
        result = work.engine.rebased(result, Width(result.bits), node.width)
    elif result.bits > node.bits and work.spec.readers[index]:
        # A selection gives its whole key, and later nodes must see only the position or label at its end.
        with work.phase(node):
            result = yield from work.engine.low(result, node.bits)
    work.numbers[index] = result


def _is_negative(work: Workspace, node: Node) -> Steps[Numbers]:
    return work.engine.is_negative(work.read(node.operands[0], _signed(work, node)))


def _not(work: Workspace, node: Node) -> Steps[Numbers]:
    yield from ()
    return work.engine.flip(work.read(node.operands[0], Width(1)))


def _extreme(work: Workspace, node: Node[selections.Extreme]) -> Steps[Numbers]:
    engine = work.engine
    keys, groups = interleaved(work, node)
    if node.operation.greatest:
        winners = engine.flip((yield from argmin(engine, engine.flip(keys), groups, node.operation.name)))
    else:
        winners = yield from argmin(engine, keys, groups, node.operation.name)
    return engine.rebased(winners, _first_operand(work, node).width, node.width)


def _argmin(work: Workspace, node: Node[selections.Argmin]) -> Steps[Numbers]:
    """Find the least key (score, position, label). The position breaks ties, and the label is optional."""
    keys, groups = interleaved(work, node)
    if node.operation.greatest:
        keys = work.engine.flip(keys)
    count = len(keys) // groups
    keys = tagged(work, keys, np.arange(count), index_bits(count), groups)
    if isinstance(node.operation, selections.ArgminLabel):
        keys = tagged(work, keys, work.known(node.operands[1]), node.bits, groups)
    return argmin(work.engine, keys, groups, node.operation.name)


def _sort(work: Workspace, node: Node[selections.Sort]) -> Steps[Numbers]:
    scores, k = _first_operand(work, node), node.operation.k
    keys, groups = interleaved(work, node)
    if node.operation.positions:
        keys = tagged(work, keys, np.arange(scores.shape[-1]), node.bits, groups)
    least = (yield from top_k(work.engine, keys, k, groups, ordered=True)).transposed(k)
    return least if node.operation.positions else work.engine.rebased(least, scores.width, node.width)


def _nearest_vote(work: Workspace, node: Node[selections.NearestVote]) -> Steps[Numbers]:
    engine = work.engine
    scores, groups = interleaved(work, node)
    keys = tagged(work, scores, work.known(node.operands[1]), node.bits, groups)
    if node.operation.k == 1:
        return (yield from argmin(engine, keys, groups))
    nearest = yield from top_k(engine, keys, node.operation.k, groups)
    with engine.party.phase("vote"):
        labels = yield from engine.low(nearest, node.bits)
        return (yield from majority(engine, labels, groups))


def _pairwise_vote(work: Workspace, node: Node[selections.PairwiseVote]) -> Steps[Numbers]:
    scores, groups = interleaved(work, node, _signed(work, node))
    with work.engine.party.phase("vote"):
        return (yield from pairwise_winner(work.engine, scores, node.operation.classes, groups))


def interleaved(work: Workspace, node: Node, width: Width | None = None) -> tuple[Numbers, int]:
    """Return the rows of a node's first operand in the layout that `argmin` takes, and their number."""
    scores = work.read(node.operands[0], width)
    groups = len(scores) // _first_operand(work, node).shape[-1]
    return scores.transposed(groups), groups


def tagged(work: Workspace, keys: Numbers, tags: np.ndarray | None, bits: int, groups: int) -> Numbers:
    """Put one of the server's tags below each key. All groups get the same tags."""
    repeated = None
    if work.plan is not None and tags is not None:
        repeated = tags.repeat(groups)
    return work.engine.join(keys, work.engine.from_server(repeated, len(keys), bits))


def _first_operand(work: Workspace, node: Node) -> Node:
    return work.spec.nodes[node.operands[0]]


def _signed(work: Workspace, node: Node) -> Width:
    """Return a width for the node's first operand that has a sign bit, even if it is never negative."""
    operand = _first_operand(work, node)
    return Width.holding(min(operand.low, -1), operand.high)


SHARED_RUNNERS: Runners = {
    logic.IsNegative: _is_negative,
    logic.Not: _not,
    selections.Extreme: _extreme,
    selections.Argmin: _argmin,
    selections.ArgminLabel: _argmin,
    selections.Sort: _sort,
    selections.NearestVote: _nearest_vote,
    selections.PairwiseVote: _pairwise_vote,
}

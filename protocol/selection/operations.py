"""The operations of a plan that any selection engine can run. Each gives its node's `Numbers`."""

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
Runners = dict[type[Operation], Runner]


def run_operation(runners: Runners, work: Workspace, index: int) -> Steps[None]:
    """Run one node with the runner for its operation, and keep its result."""
    node = work.spec.nodes[index]
    # A selection names its own steps.
    with work.phase(node, "" if isinstance(node.operation, selections.Selection) else None):
        result = yield from runners[type(node.operation)](work, node)
    if result.bits < node.bits:
        result = work.engine.rebased(result, Width(result.bits), node.width)
    elif result.bits > node.bits and work.spec.readers[index]:
        with work.phase(node):
            result = yield from work.engine.low(result, node.bits)
    work.numbers[index] = result


def _is_negative(work: Workspace, node: Node) -> Steps[Numbers]:
    return work.engine.is_negative(work.read(node.operands[0], _signed(work, node)))


def _not(work: Workspace, node: Node) -> Steps[Numbers]:
    yield from ()
    return work.engine.flip(work.read(node.operands[0], Width(1)))


def _extreme(work: Workspace, node: Node[selections.Extreme]) -> Steps[Numbers]:
    engine, (keys, groups), greatest = work.engine, interleaved(work, node), node.operation.greatest
    winners = yield from argmin(engine, engine.flip(keys) if greatest else keys, groups, node.operation.name)
    return engine.rebased(
        engine.flip(winners) if greatest else winners, _scores(work, node).width, node.width
    )


def _argmin(work: Workspace, node: Node[selections.Argmin]) -> Steps[Numbers]:
    """The position breaks ties. A label, if there is one, rides below it."""
    engine, (keys, groups), count = work.engine, interleaved(work, node), _scores(work, node).shape[-1]
    keys = engine.flip(keys) if node.operation.greatest else keys
    keys = tagged(work, keys, np.arange(count), index_bits(count), groups)
    for labels in node.operands[1:]:
        keys = tagged(work, keys, work.known(labels), node.bits, groups)
    return argmin(engine, keys, groups, node.operation.name)


def _sort(work: Workspace, node: Node[selections.Sort]) -> Steps[Numbers]:
    (keys, groups), scores, k = interleaved(work, node), _scores(work, node), node.operation.k
    if node.operation.positions:
        keys = tagged(work, keys, np.arange(scores.shape[-1]), node.bits, groups)
    least = (yield from top_k(work.engine, keys, k, groups, ordered=True)).transposed(k)
    return least if node.operation.positions else work.engine.rebased(least, scores.width, node.width)


def _nearest_vote(work: Workspace, node: Node[selections.NearestVote]) -> Steps[Numbers]:
    engine, (keys, groups) = work.engine, interleaved(work, node)
    keys = tagged(work, keys, work.known(node.operands[1]), node.bits, groups)
    if node.operation.k == 1:
        return (yield from argmin(engine, keys, groups))
    nearest = yield from top_k(engine, keys, node.operation.k, groups)
    with engine.party.phase("vote"):
        return (yield from majority(engine, (yield from engine.low(nearest, node.bits)), groups))


def _pairwise_vote(work: Workspace, node: Node[selections.PairwiseVote]) -> Steps[Numbers]:
    scores, groups = interleaved(work, node, _signed(work, node))
    with work.engine.party.phase("vote"):
        return (yield from pairwise_winner(work.engine, scores, node.operation.classes, groups))


def interleaved(work: Workspace, node: Node, width: Width | None = None) -> tuple[Numbers, int]:
    """The rows of a node's first operand, in the layout that `argmin` takes, and how many there are."""
    scores = work.read(node.operands[0], width)
    groups = len(scores) // _scores(work, node).shape[-1]
    return scores.transposed(groups), groups


def tagged(work: Workspace, keys: Numbers, tags: np.ndarray | None, bits: int, groups: int) -> Numbers:
    """Put one of the server's tags below each key. All groups get the same tags."""
    repeated = tags.repeat(groups) if work.plan and tags is not None else None
    return work.engine.join(keys, work.engine.from_server(repeated, len(keys), bits))


def _scores(work: Workspace, node: Node) -> Node:
    return work.spec.nodes[node.operands[0]]


def _signed(work: Workspace, node: Node) -> Width:
    operand = _scores(work, node)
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

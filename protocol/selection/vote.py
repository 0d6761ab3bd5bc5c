"""Votes. Each candidate counts what speaks against it, and the least (count, class) wins."""

import numpy as np

from ..core.party import Steps
from ..plan.node import index_bits
from .argmin import argmin
from .engine import Numbers, SelectionEngine
from .top_k import in_every_group


def majority(engine: SelectionEngine, labels: Numbers, groups: int = 1) -> Steps[Numbers]:
    """Give a key whose low bits are the commonest label. `groups` is as for `argmin`.

    The cost does not grow with the number of classes.
    """
    voters = len(labels) // groups
    if voters == 1:
        return labels
    first, second = np.nonzero(~np.eye(voters, dtype=bool))
    below = yield from engine.less(
        labels[in_every_group(first, groups)], labels[in_every_group(second, groups)]
    )
    # Two labels differ when either is below the other.
    against = np.concatenate([first, second])
    disagreements = yield from _count(engine, Numbers.concatenate(below, below), against, groups)
    return (yield from argmin(engine, engine.join(disagreements, labels), groups))


def pairwise_winner(
    engine: SelectionEngine, scores: Numbers, classes: int, groups: int = 1
) -> Steps[Numbers]:
    """Give a key whose low bits are the class that loses fewest duels. The scores are signed."""
    first_lost = yield from engine.is_negative(scores)
    against = np.concatenate(np.triu_indices(classes, 1))
    losses = yield from _count(
        engine, Numbers.concatenate(first_lost, engine.flip(first_lost)), against, groups
    )
    labels = engine.from_server(np.arange(classes).repeat(groups), classes * groups, index_bits(classes))
    return (yield from argmin(engine, engine.join(losses, labels), groups))


def _count(engine: SelectionEngine, bits: Numbers, against: np.ndarray, groups: int) -> Steps[Numbers]:
    """Add up the bits that count against each candidate. All candidates have equally many."""
    candidates = int(against.max()) + 1
    by_candidate = np.argsort(against, kind="stable").reshape(candidates, -1)
    # Row r now holds the r-th bit of every candidate, so adding two halves leaves the same layout.
    sums, row = bits[in_every_group(by_candidate.T.ravel(), groups)], candidates * groups
    while len(sums) > row:
        if len(sums) // row % 2:
            sums = Numbers.concatenate(sums, engine.from_server(np.zeros(row, int), row, sums.bits))
        sums = yield from engine.add(sums[: len(sums) // 2], sums[len(sums) // 2 :])
    return sums

"""Votes, in which each candidate counts what speaks against it, and the least (count, class) wins."""

import numpy as np

from ..core.party import Steps
from ..plan.node import index_bits
from .argmin import argmin
from .engine import Numbers, SelectionEngine
from .top_k import in_every_group


def majority(engine: SelectionEngine, labels: Numbers, groups: int = 1) -> Steps[Numbers]:
    """Return a key whose low bits are the commonest label. `groups` is as for `argmin`.

    The cost does not grow with the number of classes.
    """
    voters = len(labels) // groups
    if voters == 1:
        return labels
    # 1. Compare each voter's label with every other's, both ways round.
    first, second = np.nonzero(~np.eye(voters, dtype=bool))
    is_below = yield from engine.less(
        labels[in_every_group(first, groups)], labels[in_every_group(second, groups)]
    )
    # 2. Two labels differ when either is below the other, and that counts against both voters.
    against = np.concatenate([first, second])
    disagreements = yield from _count(engine, Numbers.concatenate(is_below, is_below), against, groups)
    # 3. The voter with the fewest disagreements has the commonest label.
    return (yield from argmin(engine, engine.join(disagreements, labels), groups))


def pairwise_winner(
    engine: SelectionEngine, scores: Numbers, classes: int, groups: int = 1
) -> Steps[Numbers]:
    """Return a key whose low bits are the class that loses the fewest of its pairs. The scores are signed."""
    # 1. The first class of a pair loses if its score is negative, and otherwise the second does.
    first_lost = yield from engine.is_negative(scores)
    second_lost = engine.flip(first_lost)
    # 2. Count each class's losses.
    first, second = np.triu_indices(classes, 1)
    against = np.concatenate([first, second])
    losses = yield from _count(engine, Numbers.concatenate(first_lost, second_lost), against, groups)
    # 3. The class with the fewest losses is the winner.
    labels = engine.from_server(np.arange(classes).repeat(groups), classes * groups, index_bits(classes))
    return (yield from argmin(engine, engine.join(losses, labels), groups))


def _count(engine: SelectionEngine, bits: Numbers, against: np.ndarray, groups: int) -> Steps[Numbers]:
    """Add up each candidate's bits. `against` names the candidate of each bit, and all have equally many."""
    candidates = int(against.max()) + 1
    by_candidate = np.argsort(against, kind="stable").reshape(candidates, -1)
    # Row r holds the r-th bit of every candidate, so adding half the rows to the rest keeps the layout.
    rows, row_length = bits[in_every_group(by_candidate.T.ravel(), groups)], candidates * groups
    while len(rows) > row_length:
        if len(rows) // row_length % 2 == 1:
            zeros = engine.from_server(np.zeros(row_length, int), row_length, rows.bits)
            rows = Numbers.concatenate(rows, zeros)
        half = len(rows) // 2
        rows = yield from engine.add(rows[:half], rows[half:])
    return rows

"""Votes. Each candidate counts what speaks against it, and the least (count, class) wins."""

from itertools import combinations

import numpy as np

from ..core.party import Steps
from ..plan.spec import class_bits
from .argmin import argmin
from .engine import Numbers, SelectionEngine


def majority(engine: SelectionEngine, labels: Numbers) -> Steps[Numbers]:
    """A key whose low bits are the commonest label. The cost does not grow with the number of classes."""
    first, second = np.nonzero(~np.eye(len(labels), dtype=bool))
    below = yield from engine.less(labels[first], labels[second])
    # Two labels differ when either is below the other.
    involving = np.argsort(np.concatenate([first, second]), kind="stable")
    disagreements = yield from _totals(engine, Numbers.concatenate(below, below)[involving], len(labels))
    return (yield from argmin(engine, engine.join(disagreements, labels)))


def pairwise_winner(engine: SelectionEngine, scores: Numbers, classes: int) -> Steps[Numbers]:
    """A key whose low bits are the class that loses fewest duels. Scores come raised by 2^(bits − 1)."""
    zero = engine.from_server([1 << (scores.bits - 1)] * len(scores), len(scores), scores.bits)
    first_lost = yield from engine.less(scores, zero)
    losers = np.array(list(combinations(range(classes), 2))).T.ravel()
    lost = Numbers.concatenate(first_lost, engine.flip(first_lost))[np.argsort(losers, kind="stable")]
    losses = yield from _totals(engine, lost, classes)
    labels = engine.from_server(np.arange(classes), classes, class_bits(classes))
    return (yield from argmin(engine, engine.join(losses, labels)))


def _totals(engine: SelectionEngine, x: Numbers, groups: int) -> Steps[Numbers]:
    """The sum of each of `groups` equal runs."""
    while len(x) > groups:
        runs = np.arange(len(x)).reshape(groups, -1)
        if runs.shape[1] % 2:
            runs = np.pad(runs, ((0, 0), (0, 1)), constant_values=len(x))
            x = Numbers.concatenate(x, engine.from_server([0], 1, x.bits))
        x = yield from engine.add(x[runs[:, 0::2].ravel()], x[runs[:, 1::2].ravel()])
    return x

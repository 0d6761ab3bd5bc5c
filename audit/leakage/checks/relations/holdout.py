"""Splits runs into those from which a relation is learned and those on which it is then tested."""

import math

import numpy as np

from ...findings import SECRET_NAMES, Chart, Evidence
from ...observations import Place

SPARE_RUNS = 24
"""A relation is fitted to this many more runs than it has unknowns, so that none holds by chance."""
TEST_RUNS = 128
MOST_RELATIONS = 1 << 24
"""Bonferroni's correction allows for this many relations, which is more than are ever tried."""


class Holdout:
    """Keeps the last `TEST_RUNS` runs for testing. `labels` says which secret each run had."""

    def __init__(self, labels: list[int], alpha: float) -> None:
        self.labels, self.alpha = np.array(labels), alpha
        self.training = [np.flatnonzero(self.labels[:-TEST_RUNS] == secret) for secret in (0, 1)]
        """For each secret, the runs from which relations are learned."""
        self.test = np.arange(len(labels))[-TEST_RUNS:]
        self.most_unknowns = min(map(len, self.training)) - SPARE_RUNS
        """The training runs are enough to solve for this many numbers at once."""

    def evidence(self, place: Place, check: str, detail: str, holds: np.ndarray) -> Evidence | None:
        """Return evidence if the relation holds in more of one secret's test runs than chance allows."""
        groups = [holds[self.labels[self.test] == secret] for secret in (0, 1)]
        rarer, commoner = sorted(groups, key=np.mean)
        p_value = _fisher_exact(commoner, rarer)
        if p_value * MOST_RELATIONS > self.alpha:
            return None
        counts = {
            name: [int(group.sum()), int((~group).sum())]
            for name, group in zip(SECRET_NAMES, groups, strict=True)
        }
        chart = Chart("runs in which the relation", ["holds", "fails"], counts)
        return Evidence(place, check, detail, float(commoner.mean() - rarer.mean()), p_value, chart)


def describe_number(number: int) -> str:
    """Return the number as text, or only its size if it is long."""
    return str(number) if number.bit_length() <= 64 else f"a number of {number.bit_length()} bits"


def _fisher_exact(first: np.ndarray, second: np.ndarray) -> float:
    """Return the chance that the first group has at least its share of the successes.

    This is written out, so that a worker need not load scipy.
    """
    successes = int(first.sum() + second.sum())
    ways = sum(
        math.comb(len(first), k) * math.comb(len(second), successes - k)
        for k in range(int(first.sum()), successes + 1)
    )
    return ways / math.comb(len(first) + len(second), successes)

"""Looks for algebraic relations and common factors among everything that a party saw, from any senders.

The observer has the same randomness in every run here. A relation is first learned from runs of one secret,
in all of which it is constant. It is a leak if, in new runs, whether it holds follows the secret.
"""

import math

from .....protocol.crypto.entropy import Seeded
from ...findings import Evidence
from ...observations import Series
from ...pair import SecretPair
from ...runs import Connection
from .columns import Columns, numbers_of
from .factors import find_common_factors, find_divisor, pairs_with_a_common_factor
from .holdout import SPARE_RUNS, TEST_RUNS, Holdout
from .linear import MOST_TERMS, find_linear, find_quadratic

MOST_VALUES = 1 << 20
"""Further runs are made only while the table holds fewer values than this."""


def most_terms(runs: int) -> int:
    """Return how many numbers one relation may involve, in an audit of this many runs."""
    return min(MOST_TERMS, runs // 2)


def check_relations(pair: SecretPair, runs: int, seed: str, alpha: float) -> list[Evidence]:
    """Make about `runs` runs at most, and return the plainest relation or factor that gives a secret away."""
    coins = Seeded(f"{seed}/coins")
    connection = Connection(pair, seed, 0, same_randomness=True)
    seen: list[Series] = []
    labels: list[int] = []

    def play(count: int) -> None:
        for label in coins.integers(max(0, count), 1):
            series, output = connection.run(label)
            if output is not None:
                seen.append(numbers_of(series))
                labels.append(label)

    # A few runs show how many numbers vary, and so how many more runs it takes to solve for them.
    play(SPARE_RUNS)
    if not seen:
        return []
    table = Columns.from_runs(seen)
    if len(table) == 0:
        return []
    unknowns = min(most_terms(runs), max(len(table), len(table.with_products(most_terms(runs)))))
    margin = 6 * math.isqrt(unknowns)  # the coins do not split the runs evenly
    play(2 * (unknowns + SPARE_RUNS) + margin + TEST_RUNS)

    table, holdout = Columns.from_runs(seen), Holdout(labels, alpha / 2)
    if holdout.most_unknowns < 0:
        return []
    found = (
        find_linear(table, holdout, pair.modulus)
        or find_divisor(table, holdout)
        or find_quadratic(table, holdout, pair.modulus)
    )
    if found:
        return [found]
    if pairs_with_a_common_factor(table) and runs > len(seen):
        # What is left without the factor may differ only a little between the secrets.
        play(min(runs, MOST_VALUES // len(table)) - len(seen))
        table, holdout = Columns.from_runs(seen), Holdout(labels, alpha / 2)
    return find_common_factors(table, holdout)

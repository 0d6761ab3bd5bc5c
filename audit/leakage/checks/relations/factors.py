"""Finds divisors that follow the secret, as multiplicative blinding over the integers leaves them."""

import math
from itertools import combinations

import numpy as np

from ...findings import SECRET_NAMES, Evidence
from ..features import Feature, floats
from .columns import MOST_SETS, Columns
from .holdout import SPARE_RUNS, Holdout, describe_number

MOST_NUMBERS = 128
"""So many numbers are taken from the starts of the fields, and as many from their ends."""
LARGE_NUMBER, LARGE_FACTOR = 1 << 10, 1 << 5
SCREENING_RUNS = 4
TRIAL_DIVISORS = (3, 5, 7, 11, 13)


def find_divisor(table: Columns, holdout: Holdout) -> Evidence | None:
    """Look for one number whose remainder by some divisor is constant, as in a multiple of the secret."""
    for column, values in zip(table.columns, table.values, strict=True):
        for runs in holdout.training:
            first = values[runs[0]]
            divisor = math.gcd(*(values[runs[1:SPARE_RUNS]] - first))
            if divisor > 1:
                holds = (values[holdout.test] - first) % divisor == 0
                detail = f"the remainder of {column.name} by {describe_number(divisor)} follows the secret"
                if found := holdout.evidence(column.place, "factors", detail, holds):
                    return found
    return None


def find_common_factors(table: Columns, holdout: Holdout) -> list[Evidence]:
    """Test each number's small factors, and what is left of two without the factor that they share."""
    # This loads scipy, which most workers never need.
    from ..two_sample import Groups, Tests

    tests, groups = Tests(), Groups(holdout.labels == 1, SECRET_NAMES)
    for index in _large_numbers(table):
        column = table.columns[index]
        divisible = np.column_stack([table.values[index] % prime == 0 for prime in TRIAL_DIVISORS])
        titles = [f"{prime} divides {column.name}" for prime in TRIAL_DIVISORS]
        tests.run(column.place, "factors", [Feature("whether {}", divisible, titles)], groups)
    for i, j in pairs_with_a_common_factor(table):
        first, second = table.values[i], table.values[j]
        common = np.maximum(np.gcd(first, second), 1)
        parts = np.column_stack([floats(common), floats(first // common), floats(second // common)])
        factor = f"the common factor of {table.columns[i].name} and {table.columns[j].name}"
        titles = [factor, f"the first number over {factor}", f"the second number over {factor}"]
        tests.run(table.columns[j].place, "factors", [Feature("{}", parts, titles)], groups)
    return tests.significant(holdout.alpha)[:1]


def pairs_with_a_common_factor(table: Columns) -> list[tuple[int, int]]:
    """Return the pairs of numbers that have a large factor in common in each of the first few runs."""
    sample = table.values[:, :SCREENING_RUNS].tolist()

    def share_a_factor(first: list[int], second: list[int]) -> bool:
        return first != second and all(
            math.gcd(a, b) >= LARGE_FACTOR for a, b in zip(first, second, strict=True)
        )

    pairs = combinations(_large_numbers(table), 2)
    return [(i, j) for i, j in pairs if share_a_factor(sample[i], sample[j])][:MOST_SETS]


def _large_numbers(table: Columns) -> list[int]:
    indices = sorted({index for chosen in table.end_sets(MOST_NUMBERS) for index in chosen})
    return [index for index in indices if abs(table.values[index, :SPARE_RUNS]).max() >= LARGE_NUMBER]

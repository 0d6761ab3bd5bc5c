"""Finds combinations of numbers that are constant under one secret, and not under the other."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...findings import Evidence
from . import algebra
from .columns import MOST_SETS, Column, Columns
from .holdout import SPARE_RUNS, TEST_RUNS, Holdout, describe_number

MOST_TERMS, MOST_TERMS_MODULO_A_PRIME = 384, 64
"""The most numbers that are solved for at once. Arithmetic modulo a prime is slower."""
MOST_MODULI = 2
MOST_CANDIDATES = 24
"""Of the relations that one set of numbers gives, only so many of the shortest are tested."""
MINOR_BITS = 1 << 13
"""A hidden modulus is sought among numbers with this many bits in all, which bounds the work."""


class _Ring(NamedTuple):
    """A way to combine numbers. `modulus` is None for XOR, and 2^64 for every power of two."""

    solve: Callable[[np.ndarray, int], np.ndarray]
    modulus: int | None


XOR = _Ring(algebra.under_xor, None)
POWERS_OF_TWO = _Ring(algebra.modulo_powers_of_two, 1 << algebra.WORD)


def find_linear(table: Columns, holdout: Holdout, declared_modulus: int | None) -> Evidence | None:
    """Look modulo powers of two, under XOR, and modulo the declared prime and any that shows itself."""
    most_terms = min(holdout.most_unknowns, MOST_TERMS)
    most_prime_terms = min(holdout.most_unknowns, MOST_TERMS_MODULO_A_PRIME)
    small_sets = []
    if len(table) > most_prime_terms:
        candidates = table.same_mask_sets(holdout.training) + table.aligned_sets()
        small_sets = [chosen for chosen in candidates if len(chosen) <= holdout.most_unknowns]

    for ring in POWERS_OF_TWO, XOR:
        if found := _first_relation(table, holdout, ring, small_sets + table.end_sets(most_terms)):
            return found

    end_sets = table.end_sets(most_prime_terms)
    # The first small sets are pairs under one mask, if there are any, and the last is an aligned one.
    sampled_sets = end_sets + small_sets[:4] + small_sets[-1:]
    moduli = [declared_modulus, *(_hidden_modulus(table, holdout, chosen) for chosen in sampled_sets)]
    not_powers_of_two = [modulus for modulus in dict.fromkeys(moduli) if modulus and modulus.bit_count() > 1]
    for modulus in not_powers_of_two[:MOST_MODULI]:
        ring = _Ring(partial(algebra.modulo, modulus), modulus)
        if found := _first_relation(table, holdout, ring, end_sets + small_sets[: 2 * MOST_SETS]):
            return found
    return None


def find_quadratic(table: Columns, holdout: Holdout, declared_modulus: int | None) -> Evidence | None:
    """Look among a few numbers and their products, as in a product of shares that is left unmasked."""
    narrow = table.with_products(min(holdout.most_unknowns, MOST_TERMS_MODULO_A_PRIME))
    if len(narrow) == 0:
        return None
    wide = table.with_products(min(holdout.most_unknowns, MOST_TERMS))
    if found := _first_relation(wide, holdout, POWERS_OF_TWO, [list(range(len(wide)))]):
        return found
    return find_linear(narrow, holdout, declared_modulus)


def _first_relation(
    table: Columns, holdout: Holdout, ring: _Ring, sets: Iterable[list[int]]
) -> Evidence | None:
    for chosen in sets:
        for runs in holdout.training:
            if found := _solve(table, holdout, ring, chosen, runs):
                return found
    return None


def _solve(
    table: Columns, holdout: Holdout, ring: _Ring, chosen: list[int], runs: np.ndarray
) -> Evidence | None:
    """Find the combinations of the chosen numbers that are constant in these runs, and test them."""
    numbers = table.words if ring in (XOR, POWERS_OF_TWO) else table.values
    fitted = runs[1 : len(chosen) + SPARE_RUNS]
    rows = numbers[np.ix_(chosen, [*fitted, *holdout.test])]
    # Once the first run is taken from every other, a combination that was constant is zero.
    first_run = numbers[chosen, runs[0]][:, None]
    rows = rows ^ first_run if ring is XOR else rows - first_run
    # Each combination carries its own coefficients along, in columns that start as the identity.
    solutions = ring.solve(np.hstack([rows, np.eye(len(chosen), dtype=rows.dtype)]), len(fitted))
    holds, coefficients = solutions[:, :TEST_RUNS] == 0, solutions[:, TEST_RUNS:]

    sometimes_failing = np.flatnonzero(~holds.all(axis=1))
    shortest_first = sorted(sometimes_failing, key=lambda k: np.count_nonzero(coefficients[k]))
    for k in shortest_first[:MOST_CANDIDATES]:
        terms = [table.columns[chosen[i]] for i in np.flatnonzero(coefficients[k])]
        detail = (
            f"{_describe_operation(ring, coefficients[k])} of {_describe_terms(terms)} follows the secret"
        )
        if found := holdout.evidence(terms[-1].place, "linear", detail, holds[k]):
            return found
    return None


def _hidden_modulus(table: Columns, holdout: Holdout, chosen: list[int]) -> int | None:
    runs = holdout.training[0][: len(chosen) + SPARE_RUNS]
    rows = table.values[np.ix_(chosen, runs.tolist())]
    rows = rows[:, 1:] - rows[:, :1]
    bits = np.array([abs(row).max().bit_length() for row in rows])
    narrowest_first = np.argsort(bits, kind="stable")
    affordable = narrowest_first[np.cumsum(bits[narrowest_first]) <= MINOR_BITS]
    return algebra.hidden_modulus(rows[affordable])


def _describe_operation(ring: _Ring, coefficients: np.ndarray) -> str:
    if ring.modulus is None:
        return "the XOR"
    if ring is POWERS_OF_TWO:
        return f"a combination modulo 2^{algebra.WORD - algebra.trailing_zeros(coefficients)}"
    return f"a combination modulo {describe_number(ring.modulus)}"


def _describe_terms(terms: list[Column]) -> str:
    names = [term.name for term in terms[:3]]
    if len(terms) > 3:
        names.append(f"{len(terms) - 3} more")
    return ", ".join(names)

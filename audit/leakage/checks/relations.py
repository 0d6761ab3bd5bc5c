"""Algebraic relations and common factors among everything that a party saw, from any senders.

The observer has the same randomness in every run here. A relation is first learned from runs of one secret,
in all of which it is constant. It is a leak if, in new runs, whether it holds follows the secret.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ....protocol.crypto.entropy import Seeded
from ..findings import SECRETS, Chart, Evidence
from ..observations import Place
from ..pair import SecretPair
from ..runs import Connection
from . import algebra
from .columns import MOST_SETS, Columns, numbers_of

WIDEST, WIDEST_FOR_PRIMES = 384, 64
"""The most numbers that are solved for at once, modulo 2^k and modulo a prime."""
SPARE_RUNS, TEST_RUNS = 24, 128
MOST_RELATIONS = 1 << 24
"""More than are ever tried, for Bonferroni's correction."""
MINOR_BITS = 1 << 13
MOST_NUMBERS = 1 << 20
WIDE_BITS, COMMON_BITS = 10, 5
SMALL_PRIMES = (3, 5, 7, 11, 13)


class _Ring(NamedTuple):
    """A way to combine numbers. `modulus` is None for XOR, and 2^64 for every power of two."""

    solve: Callable[[np.ndarray, int], np.ndarray]
    modulus: int | None


XOR, POWERS_OF_TWO = _Ring(algebra.under_xor, None), _Ring(algebra.modulo_powers_of_two, 1 << algebra.WORD)


def widest(runs: int) -> int:
    """Return how many numbers one relation may involve, in an audit of this many runs."""
    return min(WIDEST, runs // 2)


def relations(pair: SecretPair, runs: int, seed: str, alpha: float) -> list[Evidence]:
    """Make about `runs` runs at most, and return the plainest relation or factor that gives a secret away."""
    coins, connection = Seeded(f"{seed}/coins"), Connection(pair, seed, 0, same_randomness=True)
    seen, labels = [], []

    def play(count: int) -> None:
        for label in coins.integers(max(0, count), 1):
            series, output = connection.run(label)
            if output is not None:
                seen.append(numbers_of(series))
                labels.append(label)

    play(SPARE_RUNS)
    if not seen or not (first := Columns.of(seen)).columns:
        return []
    width = min(widest(runs), max(len(first.columns), len(first.with_products(widest(runs)).columns)))
    play(2 * width + 2 * SPARE_RUNS + 6 * math.isqrt(width) + TEST_RUNS)
    search = _Search(Columns.of(seen), np.array(labels), alpha / 2)
    if min(map(len, search.sides)) < SPARE_RUNS:
        return []
    if found := search.linear(pair.modulus) or search.divisor() or search.quadratic(pair.modulus):
        return [found]
    if search.sharing_a_factor() and runs > len(seen):
        # What is left without the factor may differ only a little between the secrets.
        play(min(runs, MOST_NUMBERS // len(search.table.columns)) - len(seen))
        search = _Search(Columns.of(seen), np.array(labels), alpha / 2)
    return search.common_factors()


class _Search:
    def __init__(self, table: Columns, labels: np.ndarray, alpha: float) -> None:
        self.table, self._labels, self._alpha = table, labels, alpha
        self._tests = np.arange(len(labels))[-TEST_RUNS:]
        self.sides = [np.flatnonzero(labels[:-TEST_RUNS] == secret) for secret in (0, 1)]
        """The runs of each secret from which relations are learned."""

    def linear(self, declared: int | None) -> Evidence | None:
        """Look modulo powers of two, under XOR, and modulo the `declared` prime and any that shows itself."""
        table, room = self.table, min(map(len, self.sides)) - SPARE_RUNS
        small = (
            []
            if len(table.columns) <= min(room, WIDEST_FOR_PRIMES)
            else [*table.lookalikes(self.sides), *table.aligned()]
        )
        small = [chosen for chosen in small if len(chosen) <= room]
        for ring in POWERS_OF_TWO, XOR:
            for chosen in [*small, *table.ends(min(room, WIDEST))]:
                if found := self._solved(ring, chosen):
                    return found
        ends = table.ends(min(room, WIDEST_FOR_PRIMES))
        moduli = [declared, *map(self._modulus, [*ends, *small[:4], *small[-1:]])]
        for modulus in list(dict.fromkeys(m for m in moduli if m and m.bit_count() > 1))[:2]:
            for chosen in [*ends, *small[: 2 * MOST_SETS]]:
                if found := self._solved(_Ring(partial(algebra.modulo, modulus), modulus), chosen):
                    return found
        return None

    def quadratic(self, declared: int | None) -> Evidence | None:
        """Look among a few numbers and their products, as in a product of shares that is left unmasked."""
        room = min(map(len, self.sides)) - SPARE_RUNS
        wide, narrow = (self.table.with_products(min(room, most)) for most in (WIDEST, WIDEST_FOR_PRIMES))
        if not narrow.columns:
            return None
        found = _Search(wide, self._labels, self._alpha)._solved(
            POWERS_OF_TWO, list(range(len(wide.columns)))
        )
        return found or _Search(narrow, self._labels, self._alpha).linear(declared)

    def divisor(self) -> Evidence | None:
        """Look for one number whose remainder by some divisor is constant, as in a multiple of the secret."""
        for column, row in zip(self.table.columns, self.table.values, strict=True):
            for runs in self.sides:
                if (divisor := math.gcd(*(row[runs[1:SPARE_RUNS]] - row[runs[0]]))) > 1:
                    holds = (row[self._tests] - row[runs[0]]) % divisor == 0
                    detail = f"the remainder of {column.name} by {_short(divisor)} follows the secret"
                    if found := self._evidence(column.place, "factors", detail, holds):
                        return found
        return None

    def common_factors(self) -> list[Evidence]:
        """Test each number's small factors, and what is left of two without the factor that they share."""
        from .features import Feature, floats
        from .two_sample import Groups, Tests

        table, tests, groups = self.table, Tests(), Groups(self._labels == 1, SECRETS)
        for i in self._wide():
            place, _, name = table.columns[i]
            divisible = np.array([table.values[i] % p == 0 for p in SMALL_PRIMES]).T
            feature = Feature("whether {}", divisible, [f"{p} divides {name}" for p in SMALL_PRIMES])
            tests.run(place, "factors", [feature], groups)
        for first, second in self.sharing_a_factor():
            (_, _, other), (place, _, name) = table.columns[first], table.columns[second]
            common = np.maximum(np.gcd(table.values[first], table.values[second]), 1)
            parts = np.array([floats(x) for x in (common, *(table.values[[first, second]] // common))]).T
            factor = f"the common factor of {other} and {name}"
            titles = [factor, f"the first number over {factor}", f"the second number over {factor}"]
            tests.run(place, "factors", [Feature("{}", parts, titles)], groups)
        return tests.significant(self._alpha)[:1]

    def sharing_a_factor(self) -> list[tuple[int, int]]:
        """Return the pairs of numbers that have a large factor in common in each of the first few runs."""
        sample = self.table.values[:, :4].tolist()

        def share(i: int, j: int) -> bool:
            runs = list(zip(sample[i], sample[j], strict=True))
            return sample[i] != sample[j] and all(math.gcd(a, b) >> COMMON_BITS for a, b in runs)

        return [pair for pair in combinations(self._wide(), 2) if share(*pair)][:MOST_SETS]

    def _wide(self) -> list[int]:
        chosen = sorted({i for some in self.table.ends(2 * WIDEST_FOR_PRIMES) for i in some})
        return [i for i in chosen if abs(self.table.values[i, :SPARE_RUNS]).max() >> WIDE_BITS]

    def _modulus(self, chosen: list[int]) -> int | None:
        runs = self.sides[0][: len(chosen) + SPARE_RUNS]
        rows = self.table.values[np.ix_(chosen, runs.tolist())]
        rows = rows[:, 1:] - rows[:, :1]
        bits = np.array([abs(row).max().bit_length() for row in rows])
        narrowest = np.argsort(bits, kind="stable")
        return algebra.hidden_modulus(rows[narrowest[np.cumsum(bits[narrowest]) <= MINOR_BITS]])

    def _solved(self, ring: _Ring, chosen: list[int]) -> Evidence | None:
        source = self.table.words if ring in (XOR, POWERS_OF_TWO) else self.table.values
        for runs in self.sides:
            fitted = runs[1 : len(chosen) + SPARE_RUNS]
            rows, base = source[np.ix_(chosen, [*fitted, *self._tests])], source[chosen, runs[0]][:, None]
            rows = rows ^ base if ring is XOR else rows - base
            # Each combination carries its own coefficients along, in columns that start as the identity.
            combinations = ring.solve(np.hstack([rows, np.eye(len(chosen), dtype=rows.dtype)]), len(fitted))
            holds, coefficients = combinations[:, :TEST_RUNS] == 0, combinations[:, TEST_RUNS:]
            broken = np.flatnonzero(~holds.all(axis=1))
            for k in sorted(broken, key=lambda k: np.count_nonzero(coefficients[k]))[:SPARE_RUNS]:
                terms = [self.table.columns[chosen[i]] for i in np.flatnonzero(coefficients[k])]
                names = [term.name for term in terms[:3]] + ([f"{len(terms) - 3} more"] if terms[3:] else [])
                detail = f"{_operation(ring, coefficients[k])} of {', '.join(names)} follows the secret"
                if found := self._evidence(terms[-1].place, "linear", detail, holds[k]):
                    return found
        return None

    def _evidence(self, place: Place, check: str, detail: str, holds: np.ndarray) -> Evidence | None:
        """Fisher's exact test of whether the relation holds more often under one secret."""
        groups = [holds[self._labels[self._tests] == secret] for secret in (0, 1)]
        less, more = sorted(groups, key=np.mean)
        held = int(holds.sum())
        ways = sum(
            math.comb(len(more), k) * math.comb(len(less), held - k) for k in range(int(more.sum()), held + 1)
        )
        if (p_value := ways / math.comb(len(holds), held)) * MOST_RELATIONS > self._alpha:
            return None
        counts = {
            name: [int(group.sum()), int((~group).sum())] for name, group in zip(SECRETS, groups, strict=True)
        }
        chart = Chart("runs in which the relation", ["holds", "fails"], counts)
        return Evidence(place, check, detail, float(more.mean() - less.mean()), p_value, chart)


def _operation(ring: _Ring, coefficients: np.ndarray) -> str:
    if ring.modulus is None:
        return "the XOR"
    if ring is not POWERS_OF_TWO:
        return f"a combination modulo {_short(ring.modulus)}"
    bits = int(np.bitwise_or.reduce(coefficients))
    return f"a combination modulo 2^{algebra.WORD + 1 - (bits & -bits).bit_length()}"


def _short(number: int) -> str:
    return str(number) if number.bit_length() <= algebra.WORD else f"a number of {number.bit_length()} bits"

"""Many powers of one base, by the comb method of Lim and Lee (Crypto 1994).

A table holds products of the base's powers, so that one multiplication takes in several bits of an exponent.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...arithmetic import ceil_div
from .modular import gmp, mpz, split_units

TABLE_BYTES = 12 << 20
"""The most that one table holds. Past this, cache misses cost as much as a larger table saves."""
NUMBER_OVERHEAD_BYTES = 96
"""What the interpreter and the allocator add to each big number."""
MAX_TEETH = 15


class Comb(NamedTuple):
    """The shape of a table. An exponent's bits are read as an array of shape (rows, teeth, rounds).

    A row of the table has an entry for each pattern of its teeth. Each round squares the result so far, and
    multiplies it by one entry of each row.
    """

    rows: int
    teeth: int
    rounds: int

    @property
    def entries(self) -> int:
        """The number of entries in the table."""
        return self.rows * 2**self.teeth

    @property
    def multiplications(self) -> int:
        """The cost of one power, counting the squarings between rounds."""
        return self.rows * self.rounds + self.rounds - 1


class FixedBase:
    """Raises one base to many exponents. Its table grows as use pays for it."""

    entry_cost = 1
    """What it costs to make an entry, as a multiple of what it costs to use one."""
    numbers_per_entry = 1

    def __init__(self, base: int, modulus: int, exponent_bytes: int, expected_uses: int) -> None:
        self._base, self._modulus = mpz(base), mpz(modulus)
        self._bits = 8 * exponent_bytes
        self._uses, self._expected_uses = 0, expected_uses
        entry_bytes = modulus.bit_length() // 8 + self.numbers_per_entry * NUMBER_OVERHEAD_BYTES
        self._choices = _useful_combs(self._bits, TABLE_BYTES // entry_bytes)
        self._comb: Comb | None = None

    def powers(self, exponents: bytes) -> list[int]:
        """Raise the base to each little-endian exponent of `exponent_bytes` bytes."""
        bits = np.unpackbits(np.frombuffer(exponents, np.uint8), bitorder="little").reshape(-1, self._bits)
        self._uses += len(bits)
        comb = self._cheapest_comb()
        if comb != self._comb:
            self._build(comb)
            self._comb = comb
        return self._multiply_out(_positions(bits, comb))

    def _cheapest_comb(self) -> Comb:
        """Choose a table for the uses to come, judging by those so far. The present one costs no building."""
        uses = max(2 * self._uses, self._expected_uses)

        def cost(comb: Comb) -> int:
            building = 0 if comb == self._comb else self.entry_cost * comb.entries
            return building + uses * comb.multiplications

        return min(self._choices, key=cost)

    def _build(self, comb: Comb) -> None:
        self._table = np.empty((comb.rows, 2**comb.teeth), object)
        tooth = self._base
        for row in range(comb.rows):
            entries = [mpz(1)]
            for _ in range(comb.teeth):
                entries += [entry * tooth % self._modulus for entry in entries]
                tooth = gmp.powmod(tooth, 2**comb.rounds, self._modulus)
            self._store(row, entries)

    def _store(self, row: int, entries: list[int]) -> None:
        self._table[row] = np.fromiter(entries, object)

    def _multiply_out(self, positions: np.ndarray) -> list[int]:
        modulus, powers = self._modulus, []
        # Fetching all the entries before multiplying lets their cache misses overlap.
        for rounds in self._table.take(positions).tolist():
            power = mpz(1)
            for entries in reversed(rounds):
                power = power * power % modulus
                for entry in entries:
                    power = power * entry % modulus
            powers.append(power)
        return powers


class FixedBaseModSquare(FixedBase):
    """Works modulo m², where each entry is x·(1 + y·m) for x and y below m.

    In a product the y just add up, so the multiplications are by the x, which have half the size.
    """

    entry_cost = 4
    numbers_per_entry = 2

    def __init__(self, base: int, root: int, exponent_bytes: int, expected_uses: int) -> None:
        super().__init__(base % root**2, root**2, exponent_bytes, expected_uses)
        self._root = mpz(root)

    def _build(self, comb: Comb) -> None:
        self._ys = np.empty((comb.rows, 2**comb.teeth), object)
        super()._build(comb)

    def _store(self, row: int, entries: list[int]) -> None:
        xs, ys = split_units(entries, self._root)
        super()._store(row, xs)
        self._ys[row] = np.fromiter(ys, object)

    def _multiply_out(self, positions: np.ndarray) -> list[int]:
        xs = super()._multiply_out(positions)
        # Each squaring doubles the y of the rounds before it.
        doublings = np.array([2**number for number in range(positions.shape[1])], object)
        ys = self._ys.take(positions).sum(axis=2) @ doublings
        return [x * (1 + y * self._root) % self._modulus for x, y in zip(xs, ys, strict=True)]


def _positions(bits: np.ndarray, comb: Comb) -> np.ndarray:
    """Return the entries that each exponent selects from the flattened table, by round and then by row."""
    padded = np.zeros((len(bits), comb.rows * comb.teeth * comb.rounds), np.uint16)
    padded[:, : bits.shape[1]] = bits
    place_values = 2 ** np.arange(comb.teeth, dtype=np.uint16)
    patterns = place_values @ padded.reshape(len(bits), *comb)
    row_starts = np.arange(comb.rows) * 2**comb.teeth
    return patterns.swapaxes(1, 2) + row_starts


@lru_cache(64)
def _useful_combs(bits: int, max_entries: int) -> list[Comb]:
    """Return the combs that fit in `max_entries`, leaving out each that is no faster than a smaller one."""
    combs = [
        Comb(ceil_div(bits, teeth * rounds), teeth, rounds)
        for teeth in range(1, MAX_TEETH + 1)
        for rounds in range(1, ceil_div(bits, teeth) + 1)
    ]
    useful: list[Comb] = []
    for comb in sorted(combs, key=lambda comb: (comb.entries, comb.multiplications)):
        if comb.entries <= max_entries and (not useful or comb.multiplications < useful[-1].multiplications):
            useful.append(comb)
    return useful

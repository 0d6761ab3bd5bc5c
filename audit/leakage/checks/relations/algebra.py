"""Finds the combinations of some numbers that are zero in every one of a set of runs.

Each solver takes `rows`, with a row for each number and a column for each run. By Gaussian elimination, it
finds a basis of the combinations of rows that are zero in the first `fitted` columns. It returns a row for
each of those, with its values in the remaining columns.
"""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np

from .....protocol.crypto.modular import gmp, mpz

WORD = 64
COLUMN_ORDERS = 4


def trailing_zeros(words: np.ndarray) -> int:
    """Return the fewest trailing zero bits that any of the words has. That is `WORD` if all are zero."""
    union = int(np.bitwise_or.reduce(words, axis=None))
    return WORD if union == 0 else int(gmp.bit_scan1(union))


def modulo_powers_of_two(rows: np.ndarray, fitted: int) -> np.ndarray:
    """Eliminate over the integers modulo 2^64, which holds every relation modulo a smaller power too.

    A relation modulo 2^k shows as 2^(64−k) times itself. The pivot is always an entry with the fewest
    trailing zeros, since that one divides the rest.
    """
    found = []
    while (zeros := trailing_zeros(rows[:, :fitted])) < WORD:
        candidates = rows[:, :fitted] & np.uint64(1 << zeros)
        row, column = np.unravel_index(candidates.argmax(), candidates.shape)
        pivot = rows[row]
        rows = np.delete(rows, row, axis=0)
        inverse = np.uint64(pow(int(pivot[column]) >> zeros, -1, 1 << WORD))
        rows -= np.outer((rows[:, column] >> np.uint64(zeros)) * inverse, pivot)
        if zeros > 0:
            # The pivot's row is itself a relation modulo 2^zeros.
            found.append(pivot << np.uint64(WORD - zeros))
    return np.vstack([*found, rows])[:, fitted:]


def under_xor(rows: np.ndarray, fitted: int) -> np.ndarray:
    """Eliminate with the XOR of whole 64-bit words as the only operation."""
    rows, found = rows.copy(), []
    for index, row in enumerate(rows):
        if not row[:fitted].any():
            found.append(index)
            continue
        column = int(row[:fitted].argmax())
        top_bit = np.uint64(1 << (int(row[column]).bit_length() - 1))
        later = rows[index + 1 :]
        later[(later[:, column] & top_bit) != 0] ^= row
    return rows[found, fitted:]


def modulo(modulus: int, rows: np.ndarray, fitted: int) -> np.ndarray:
    """Eliminate modulo a prime. Under any other modulus, a row with no invertible entry is passed over."""
    products_fit_a_word = modulus < 1 << 31
    rows = (rows % modulus).astype(np.int64 if products_fit_a_word else object)
    found = []
    for index, row in enumerate(rows):
        nonzero = np.flatnonzero(row[:fitted])
        if len(nonzero) == 0:
            found.append(index)
            continue
        column = next((c for c in nonzero if math.gcd(int(row[c]), modulus) == 1), None)
        if column is not None:
            later = rows[index + 1 :]
            factors = later[:, column] * pow(int(row[column]), -1, modulus) % modulus
            later[:] = (later - np.outer(factors, row)) % modulus
    return rows[found, fitted:]


def hidden_modulus(rows: np.ndarray) -> int | None:
    """Return an odd modulus under which the rows are dependent, though they are not over the integers.

    Such a modulus divides every largest minor. Minors that share columns also share small factors by
    chance, so the columns are taken in several orders.
    """
    common = mpz(0)
    for turn in range(COLUMN_ORDERS):
        rotated = np.roll(rows, turn * rows.shape[1] // COLUMN_ORDERS, axis=1)
        common = reduce(gmp.gcd, _minors(rotated), common)
        if common == 0:
            return None
        common >>= gmp.bit_scan1(common)  # keeps the odd part
        if common == 1:
            return None
    # Each relation adds the modulus as a factor once more.
    roots = (gmp.iroot(common, power) for power in range(len(rows), 0, -1))
    return next(int(root) for root, exact in roots if exact)


def _minors(rows: np.ndarray) -> Iterable[int]:
    """Return some of the largest minors, which Bareiss's elimination (1968) leaves in its last row."""
    rows = rows * mpz(1)  # a copy in GMP's integers, which are quicker
    minors, divisor = [], mpz(1)
    for index, row in enumerate(rows):
        nonzero = np.flatnonzero(row)
        if len(nonzero) > 0:
            column, later = nonzero[0], rows[index + 1 :]
            later[:] = (later * row[column] - np.outer(later[:, column], row)) // divisor
            minors, divisor = row, row[column]
    return minors

"""Finds the combinations of some numbers that are zero in every one of a set of runs.

Each function takes `rows`, with a row for each number and a column for each run. The first `fitted` columns
must come to zero. It returns a basis of such combinations, each as its value in every other column.
"""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np

from ....protocol.crypto.modular import gmp, mpz

WORD = 64
ORDERS = 4


def modulo_powers_of_two(rows: np.ndarray, fitted: int) -> np.ndarray:
    """Eliminate over the integers modulo 2^64, which holds every relation modulo a smaller power too.

    A relation modulo 2^k shows as 2^(64−k) times itself. The pivot is always an entry with the fewest
    trailing zeros, since that one divides the rest.
    """
    found = []
    while len(rows) and (bits := int(np.bitwise_or.reduce(rows[:, :fitted], axis=None))):
        level = (bits & -bits).bit_length() - 1
        row, column = divmod(int((rows[:, :fitted] & np.uint64(1 << level)).argmax()), fitted)
        pivot, rows = rows[row], np.delete(rows, row, axis=0)
        inverse = np.uint64(pow(int(pivot[column]) >> level, -1, 1 << WORD))
        rows -= np.outer((rows[:, column] >> np.uint64(level)) * inverse, pivot)
        if level:
            found.append(pivot << np.uint64(WORD - level))
    return np.vstack([*found, rows])[:, fitted:]


def under_xor(rows: np.ndarray, fitted: int) -> np.ndarray:
    """Eliminate with the XOR of whole 64-bit words as the only operation."""
    rows, found = rows.copy(), []
    for index, row in enumerate(rows):
        if not row[:fitted].any():
            found.append(index)
            continue
        column, later = int(row[:fitted].argmax()), rows[index + 1 :]
        bit = np.uint64(1 << int(row[column]).bit_length() - 1)
        later[later[:, column] & bit > 0] ^= row
    return rows[found, fitted:]


def modulo(modulus: int, rows: np.ndarray, fitted: int) -> np.ndarray:
    """Eliminate modulo a prime. Under any other modulus, a row with no invertible entry is passed over."""
    rows, found = (rows % modulus).astype(np.int64 if modulus < 1 << 31 else object), []
    for index, row in enumerate(rows):
        nonzero = np.flatnonzero(row[:fitted])
        if not len(nonzero):
            found.append(index)
        elif (column := next((c for c in nonzero if math.gcd(int(row[c]), modulus) == 1), None)) is not None:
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
    for turn in range(ORDERS):
        common = reduce(gmp.gcd, _minors(np.roll(rows, turn * rows.shape[1] // ORDERS, axis=1)), common)
        if not common or (common := common >> gmp.bit_scan1(common)) == 1:
            return None
    # Each relation adds the modulus as a factor once more.
    roots = (gmp.iroot(common, power) for power in range(len(rows), 0, -1))
    return next(int(root) for root, exact in roots if exact)


def _minors(rows: np.ndarray) -> Iterable[int]:
    """Return some of the largest minors, which Bareiss's elimination (1968) leaves in its last row."""
    rows, minors, divisor = rows * mpz(1), [], mpz(1)
    for index, row in enumerate(rows):
        if len(nonzero := np.flatnonzero(row)):
            column, later = nonzero[0], rows[index + 1 :]
            later[:] = (later * row[column] - np.outer(later[:, column], row)) // divisor
            minors, divisor = row, row[column]
    return minors

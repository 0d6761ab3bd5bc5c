"""Products of powers, Π base_j ^ exponent_ij for each row i: a plaintext matrix times ciphertexts.

A matrix with few rows is done a row at a time. In one with many rows, the rows share partial products.
"""

from typing import NamedTuple

import numpy as np

from ... import cores
from ...arithmetic import ceil_div
from . import threads
from .modular import gmp, product, running_products

THREADED_BITS = 3000
"""Modulo a shorter number than this, a multiplication is too quick to gain from threads."""
THREADED_POWERS = 200
"""So is a matrix with fewer entries than this."""


class PartialProducts(NamedTuple):
    """Each row's product over some of the columns. Rows that agree on those columns share one."""

    distinct: list[int]
    choices: np.ndarray
    """For each row, the position of its product in `distinct`."""


def multiexp(bases: list[int], exponents: np.ndarray, modulus: int) -> list[int]:
    """Return one product for each row of `exponents`, by the method that suits the matrix's shape."""
    threaded = modulus.bit_length() > THREADED_BITS and exponents.size > THREADED_POWERS
    rows, different_values = len(exponents), int(exponents.max()) - int(exponents.min()) + 1
    # Sharing pays when the rows outnumber the patterns that three columns can have.
    if different_values**3 <= rows:
        return _by_sharing(bases, exponents, modulus, threaded)
    if rows >= 4 * len(bases) + 16:
        return _by_sharing(*_in_base_four(bases, exponents, modulus), modulus, threaded)
    return threads.spread(lambda row: _by_parts(bases, row, modulus), list(exponents), worthwhile=threaded)


def _by_parts(bases: list[int], exponents: np.ndarray, modulus: int) -> int:
    """Sum by parts: for each exponent e, raise the product of the bases with e or more to the gap below e.

    That costs one multiplication for each base, and leaves the same problem with far smaller exponents.
    """
    order = np.argsort(exponents)[::-1]
    falling = exponents[order].astype(np.int64)
    totals = running_products([bases[i] for i in order.tolist()], modulus)
    common = gmp.powmod(totals[-1], int(falling[-1]), modulus)

    gaps = falling[:-1] - falling[1:]
    nonzero = np.flatnonzero(gaps)
    totals, gaps = [totals[i] for i in nonzero.tolist()], gaps[nonzero]
    # If one gap dwarfs the others, going round again would hardly shrink it.
    if len(gaps) > 3 and gaps.max() < 4 * len(gaps) * np.median(gaps):
        return common * _by_parts(totals, gaps, modulus) % modulus
    powers = [gmp.powmod(total, gap, modulus) for total, gap in zip(totals, gaps.tolist(), strict=True)]
    return product([common, *powers], modulus)


def _in_base_four(bases: list[int], exponents: np.ndarray, modulus: int) -> tuple[list[int], np.ndarray]:
    """Restate the problem with more bases, and exponents from 0 to 3."""
    least = int(exponents.min())
    excess = exponents.astype(np.int64) - least
    # One last base, with an exponent of 1 in every row, puts back what was taken from all the exponents.
    common = gmp.powmod(product(bases, modulus), least, modulus)
    new_bases, digits = [], []
    for shift in range(0, int(excess.max()).bit_length(), 2):
        new_bases += bases
        digits.append(((excess >> shift) & 3).astype(np.uint8))
        bases = [gmp.powmod(base, 4, modulus) for base in bases]
    return [*new_bases, common], np.hstack([*digits, np.ones((len(excess), 1), np.uint8)])


def _by_sharing(bases: list[int], exponents: np.ndarray, modulus: int, threaded: bool) -> list[int]:
    """Give each thread a run of the columns, and then multiply each row's partial products together."""
    columns = np.ascontiguousarray(exponents.T)
    length = ceil_div(len(bases), cores.threads() if threaded else 1)

    def for_each_row(start: int) -> list[int]:
        run = slice(start, start + length)
        distinct, choices = _partial_products(bases[run], columns[run], modulus)
        return [distinct[choice] for choice in choices.tolist()]

    parts = threads.spread(for_each_row, range(0, len(bases), length), worthwhile=threaded)
    return [product(row, modulus) for row in zip(*parts, strict=True)]


def _partial_products(bases: list[int], columns: np.ndarray, modulus: int) -> PartialProducts:
    """Solve each half of the columns, and multiply each pair of their products that some row needs."""
    if len(bases) == 1:
        exponents, choices = np.unique(columns[0], return_inverse=True)
        return PartialProducts([gmp.powmod(bases[0], e, modulus) for e in exponents.tolist()], choices)
    middle = len(bases) // 2
    left = _partial_products(bases[:middle], columns[:middle], modulus)
    right = _partial_products(bases[middle:], columns[middle:], modulus)
    pair_numbers, choices = np.unique(left.choices * len(right.distinct) + right.choices, return_inverse=True)
    in_left, in_right = np.divmod(pair_numbers, len(right.distinct))
    pairs = zip(in_left.tolist(), in_right.tolist(), strict=True)
    return PartialProducts([left.distinct[i] * right.distinct[j] % modulus for i, j in pairs], choices)

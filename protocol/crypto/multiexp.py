"""Products of powers, Π base_j ^ exponent_ij for each row i: a plaintext matrix times ciphertexts."""

import numpy as np

from ... import cores
from ...arithmetic import ceil_div
from . import threads
from .modular import gmp, product, running_products

Shared = tuple[list[int], np.ndarray]
"""The distinct products, and which of them each row has."""


def multiexp(bases: list[int], exponents: np.ndarray, modulus: int) -> list[int]:
    """Return one product for each row of `exponents`, by the method that suits the matrix's shape."""
    large = modulus.bit_length() > 3000 and exponents.size > 200
    least = int(exponents.min())
    span = int(exponents.max()) - least
    if (span + 1) ** 3 > len(exponents):
        if len(exponents) < 4 * len(bases) + 16:
            return threads.spread(
                lambda row: _bucketed(bases, row, modulus), list(exponents), worthwhile=large
            )
        bases, exponents = _in_base_four(bases, exponents, least, span.bit_length(), modulus)

    columns = np.ascontiguousarray(exponents.T)
    step = ceil_div(len(bases), cores.threads() if large else 1)
    cuts = [(start, min(start + step, len(bases))) for start in range(0, len(bases), step)]
    parts = threads.spread(lambda cut: _shared(bases, columns, *cut, modulus), cuts, worthwhile=large)
    return [product(row, modulus) for row in zip(*([p[i] for i in which] for p, which in parts), strict=True)]


def _in_base_four(
    bases: list[int], exponents: np.ndarray, least: int, bits: int, modulus: int
) -> tuple[list[int], np.ndarray]:
    """The same products, of more bases with exponents below 4. The last base restores `least`."""
    raised = exponents.astype(np.int64) - least
    wider, digits = [], []
    lowest = gmp.powmod(product(bases, modulus), least, modulus)
    for shift in range(0, bits, 2):
        wider += bases
        digits.append((raised >> shift & 3).astype(np.uint8))
        bases = [gmp.powmod(base, 4, modulus) for base in bases]
    return [*wider, lowest], np.hstack([*digits, np.ones((len(raised), 1), np.uint8)])


def _bucketed(bases: list[int], exponents: np.ndarray, modulus: int) -> int:
    """Summation by parts: the product of all bases with an exponent ≥ e, raised to the gap below e.

    That costs one multiplication a base and leaves the same problem with far smaller exponents.
    """
    order = np.argsort(exponents)[::-1]
    falling = exponents[order].astype(np.int64)
    totals = running_products([bases[i] for i in order.tolist()], modulus)
    gaps = falling[:-1] - falling[1:]
    steps = np.flatnonzero(gaps)
    result = gmp.powmod(totals[-1], int(falling[-1]), modulus)
    totals, gaps = [totals[i] for i in steps.tolist()], gaps[steps]
    if len(gaps) > 3 and np.median(gaps) * 4 * len(gaps) > gaps.max():
        return result * _bucketed(totals, gaps, modulus) % modulus
    singly = [gmp.powmod(total, gap, modulus) for total, gap in zip(totals, gaps.tolist(), strict=True)]
    return product([result, *singly], modulus)


def _shared(bases: list[int], columns: np.ndarray, start: int, stop: int, modulus: int) -> Shared:
    """With many rows of few values, rows agree on short runs of bases; each run is multiplied once."""
    if stop - start == 1:
        distinct, which = np.unique(columns[start], return_inverse=True)
        return [gmp.powmod(bases[start], e, modulus) for e in distinct.tolist()], which
    middle = (start + stop) // 2
    left, in_left = _shared(bases, columns, start, middle, modulus)
    right, in_right = _shared(bases, columns, middle, stop, modulus)
    pairs, which = np.unique(in_left * len(right) + in_right, return_inverse=True)
    firsts, seconds = np.divmod(pairs, len(right))
    return [
        left[i] * right[j] % modulus for i, j in zip(firsts.tolist(), seconds.tolist(), strict=True)
    ], which

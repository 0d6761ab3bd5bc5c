"""Wire labels, which both garbling and oblivious transfer work on.

A label is 128 bits, held as two adjacent uint64 words on an array's last axis. The server has each wire's
label for 0. The client has that label if the wire carries a 0, and that label ⊕ Δ if it carries a 1. Δ is
odd, so a label's lowest bit, its *colour*, tells the two apart without saying which is which.
"""

import numpy as np

LABEL = np.dtype("V16")
"""A whole label as one element, for moving labels about."""
LABEL_BYTES = LABEL.itemsize

_ZEROS_AND_ONES = np.array([[0, 0], [-1, -1]]).view(LABEL).ravel()


def colours(labels: np.ndarray) -> np.ndarray:
    """Return the lowest bit of each label."""
    return labels[..., ::2].view(np.int64) & 1


def bit_masks(bits: np.ndarray) -> np.ndarray:
    """Return a label of all ones for each bit that is set, and of all zeros for the others."""
    return _ZEROS_AND_ONES.take(bits).view(np.uint64)


def transpose(rows: np.ndarray, out: np.ndarray) -> None:
    """Turn 128 rows of bits, each packed by `row_of`, into a label for each column (Eklundh 1972).

    This overwrites `rows`. `out` has the shape (64, words in a row, 2).
    """
    words = rows.shape[1]
    # Each pass cuts the matrix into squares of 2·size bits, and swaps the off-diagonal quarters of each.
    for size in (32, 16, 8, 4, 2, 1):
        upper, lower = rows.reshape(-1, 2, size * words).swapaxes(0, 1)
        low_halves = np.uint64((2**64 - 1) // (2**size + 1))
        difference = upper >> np.uint64(size)
        difference ^= lower
        difference &= low_halves
        lower ^= difference
        difference <<= np.uint64(size)
        upper ^= difference
    out[..., 0], out[..., 1] = rows[:64], rows[64:]


def row_of(bits: np.ndarray) -> np.ndarray:
    """Pack bits into words. Bit 0 of every word is filled first, which spares `transpose` a reordering."""
    return np.packbits(bits.reshape(64, -1).T.ravel(), bitorder="little").view("<u8")

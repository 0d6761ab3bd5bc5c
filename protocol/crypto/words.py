"""Arrays of numbers modulo 2^bits, for up to 64 bits.

They are computed in the next machine word up, and sent in as few whole bytes as hold them.
"""

from functools import cache

import numpy as np

from ...arithmetic import ceil_div
from ...errors import UsageError


@cache
def word(bits: int) -> np.dtype:
    """Return the smallest unsigned type with so many bits."""
    if bits > 64:
        raise UsageError(f"a share has at most 64 bits, not {bits}")
    return np.min_scalar_type((1 << bits) - 1)


def byte_size(bits: int) -> int:
    """Return how many whole bytes hold so many bits."""
    return ceil_div(bits, 8)


def reduced(words: np.ndarray, bits: int) -> np.ndarray:
    """Return the words modulo 2^bits, as uint64."""
    return words.astype(np.uint64) & ((1 << bits) - 1)


@cache
def _plane_sizes(bits: int) -> list[int]:
    """Cut a number into pieces that numpy has a type for, and return their sizes in bytes, lowest first.

    A *plane* holds one such piece of every number. Numbers of three bytes, say, travel as a plane of two
    bytes and then a plane of one, which numpy makes far faster than it could interleave them.
    """
    return [size for size in (8, 4, 2, 1) if byte_size(bits) & size]


def to_planes(words: np.ndarray, bits: int) -> list[np.ndarray]:
    """Return the arrays whose bytes, one array after another, stand for these words."""
    planes, shift = [], 0
    for size in _plane_sizes(bits):
        shifted = words >> shift if shift else words
        planes.append(shifted.astype(f"<u{size}", order="C", copy=False))
        shift += 8 * size
    return planes


def from_bytes(data: bytes | memoryview, bits: int) -> np.ndarray:
    """Read the words that `to_planes` gave."""
    count = len(data) // byte_size(bits)
    lowest, *higher = _plane_sizes(bits)
    words = np.frombuffer(data, f"<u{lowest}", count).astype(word(bits), copy=False)
    bytes_read = lowest
    for size in higher:
        plane = np.frombuffer(data, f"<u{size}", count, offset=count * bytes_read)
        words |= plane.astype(word(bits)) << 8 * bytes_read
        bytes_read += size
    return words


def to_bits(numbers: np.ndarray, bits: int) -> np.ndarray:
    """Return the lowest bits of a vector of integers. Row i holds bit i of each."""
    if numbers.dtype == object:
        return (numbers >> np.arange(bits, dtype=object)[:, None] & 1).astype(np.uint8)
    little_endian = numbers.astype(word(min(bits, 64)).newbyteorder("<"))
    byte_rows = np.zeros((byte_size(bits), len(numbers)), np.uint8)
    byte_rows[:8] = little_endian.view(np.uint8).reshape(len(numbers), -1).T[: len(byte_rows)]
    which_byte, which_bit = np.divmod(np.arange(bits), 8)
    return byte_rows[which_byte] >> which_bit.astype(np.uint8)[:, None] & 1


def from_bits(bits: np.ndarray) -> list[int]:
    """Return the integers whose bits `to_bits` gave."""
    packed = np.packbits(bits.T, axis=1, bitorder="little")
    return [int.from_bytes(row.tobytes(), "little") for row in packed]

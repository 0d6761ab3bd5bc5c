"""Additive shares modulo 2^bits: computed in the next machine word up, and sent in whole bytes only."""

from functools import cache

import numpy as np

from ...arithmetic import ceil_div


@cache
def word(bits: int) -> np.dtype:
    """The smallest unsigned type with so many bits."""
    return np.min_scalar_type((1 << bits) - 1)


def byte_size(bits: int) -> int:
    return ceil_div(bits, 8)


@cache
def _planes(bits: int) -> list[int]:
    """Three bytes travel as a plane of two and a plane of one, which numpy splits far faster."""
    return [size for size in (8, 4, 2, 1) if byte_size(bits) & size]


def to_planes(words: np.ndarray, bits: int) -> list[np.ndarray]:
    """Give the arrays whose bytes, one after another, stand for these words."""
    planes, shift = [], 0
    for size in _planes(bits):
        planes.append((words >> shift if shift else words).astype(f"<u{size}", copy=False))
        shift += 8 * size
    return planes


def from_bytes(data: bytes | memoryview, bits: int) -> np.ndarray:
    """The inverse of `to_planes`."""
    count, first = len(data) // byte_size(bits), _planes(bits)[0]
    words, done = np.frombuffer(data, f"<u{first}", count).astype(word(bits), copy=False), first
    for size in _planes(bits)[1:]:
        words |= np.frombuffer(data, f"<u{size}", count, count * done).astype(word(bits)) << 8 * done
        done += size
    return words


def to_bits(numbers: np.ndarray, bits: int) -> np.ndarray:
    """Give the lowest bits of a vector of integers: row i holds bit i of each."""
    if numbers.dtype == object:
        return (numbers >> np.arange(bits, dtype=object)[:, None] & 1).astype(np.uint8)
    planes = np.zeros((byte_size(bits), len(numbers)), np.uint8)
    little = numbers.astype(word(min(bits, 64)).newbyteorder("<"))
    planes[:8] = little.view(np.uint8).reshape(len(numbers), -1).T[: len(planes)]
    places = np.arange(bits, dtype=np.uint16)
    return planes[places // 8] >> (places % 8).astype(np.uint8)[:, None] & 1


def from_bits(bits: np.ndarray) -> list[int]:
    """The inverse of `to_bits`."""
    packed = np.packbits(bits.T, axis=1, bitorder="little")
    return [int.from_bytes(row.tobytes(), "little") for row in packed]

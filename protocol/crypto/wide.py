"""Arrays of integers modulo a power of two that is wider than a machine word.

They have two forms, each with one more axis in front, lowest part first:

- *Words* are the uint64 pieces of each number. They are what is drawn at random and what is sent.
- *Limbs* are int64, and stand for Σ limb[k]·2^(k·width). A limb may be negative or overflow its width, so
  limbs can be added and multiplied with no carries until `join` turns them back into words.
"""

import math

import numpy as np

from ...arithmetic import ceil_div
from ...errors import PeerError
from .words import byte_size, to_planes
from .words import from_bytes as words_from_bytes

WORD = 64


def word_count(bits: int) -> int:
    """Return how many words hold a number of so many bits."""
    return ceil_div(bits, WORD)


def reduce(words: np.ndarray, bits: int) -> np.ndarray:
    """Clear, in place, the last word's bits that lie above the number's width."""
    if bits % WORD:
        words[-1] &= (1 << (bits % WORD)) - 1
    return words


def field(words: np.ndarray, start: int, width: int, out: np.ndarray | None = None) -> np.ndarray:
    """Return up to 63 bits of each number from bit `start` up. A negative start shifts zeros in."""
    index, offset = divmod(start, WORD)
    if index < 0:
        bits = np.left_shift(words[0], -start, out=out)
    else:
        bits = np.right_shift(words[index], offset, out=out)
        if offset + width > WORD and index + 1 < len(words):
            bits |= words[index + 1] << (WORD - offset)
    bits &= (1 << width) - 1
    return bits


def split(words: np.ndarray, width: int, bits: int) -> np.ndarray:
    """Return limbs in [0, 2^width) that equal the numbers modulo 2^bits."""
    limbs = np.empty((ceil_div(bits, width), *words.shape[1:]), np.uint64)
    for index in range(len(limbs)):
        field(words, index * width, width, out=limbs[index])
    return limbs.view(np.int64)


def add(limbs: np.ndarray, width: int, words: np.ndarray, shift: int = 0) -> None:
    """Add words·2^shift to the limbs, in place."""
    limbs_reached = min(len(limbs), ceil_div(shift + WORD * len(words), width))
    for index in range(shift // width, limbs_reached):
        limbs[index] += field(words, index * width - shift, width).view(np.int64)


def join(limbs: np.ndarray, width: int, bits: int, keep: int) -> np.ndarray:
    """Round numbers modulo 2^bits to their highest `keep` bits, and return those as words."""
    dropped = bits - keep
    words = np.zeros((word_count(keep), *limbs.shape[1:]), np.uint64)
    carry = np.zeros(limbs.shape[1:], np.int64)
    # A limb's `start` is its lowest bit's place in the result, which is negative for the dropped bits.
    for limb, start in zip(limbs, range(-dropped, keep, width), strict=True):
        carry += limb
        if start < 0 <= start + width:
            carry += 1 << (-start - 1)  # Half of the lowest bit that is kept, to round and not cut.
        if start + width > 0:
            _set_field(words, start, width, (carry & ((1 << width) - 1)).view(np.uint64))
        carry >>= width
    return reduce(words, keep)


def _set_field(words: np.ndarray, start: int, width: int, bits: np.ndarray) -> None:
    """Write where `field` reads, into bits that are clear. What falls outside the words is dropped."""
    index, offset = divmod(start, WORD)
    if index >= 0:
        words[index] |= bits << offset
    if offset + width > WORD and index + 1 < len(words):
        words[index + 1] |= bits >> (WORD - offset)


def to_bytes(words: np.ndarray, bits: int) -> bytes:
    """Serialise the numbers, in whole bytes each: the lowest word of all of them first."""
    planes = [
        plane for word, size in zip(words, _word_sizes(bits), strict=True) for plane in to_planes(word, size)
    ]
    return b"".join(plane.data for plane in planes)


def from_bytes(data: bytes, bits: int, shape: tuple[int, ...]) -> np.ndarray:
    """Read a peer's numbers as words, and refuse a wrong count or a number that is too large."""
    count = math.prod(shape)
    if len(data) != count * byte_size(bits):
        raise PeerError(f"{len(data):,} bytes came where {count:,} coefficients of {bits} bits were due")
    words, unread = np.empty((word_count(bits), count), np.uint64), memoryview(data)
    for word, size in zip(words, _word_sizes(bits), strict=True):
        length = count * byte_size(size)
        word[:], unread = words_from_bytes(unread[:length], size), unread[length:]
    if bits % 8 and int(words[-1].max()) >> (bits % WORD):
        raise PeerError(f"a coefficient has more than {bits} bits")
    return words.reshape(-1, *shape)


def _word_sizes(bits: int) -> list[int]:
    """Return how many of a number's bits each of its words holds."""
    return [min(WORD, bits - start) for start in range(0, bits, WORD)]

"""Finds random-looking values that come twice in one connection, or twice with the same difference.

Each value is cut down to a 64-bit fingerprint. Two numbers under one mask share their highest bits, so those
are a wide number's fingerprint.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..findings import Evidence, tally
from ..observations import OPENED, Place, Series

WIDE_BITS, HIGHEST_BITS = 40, 32
BLOCK_BYTES = 16
NOT_ASCII = np.uint64(0x8080808080808080)
LEAST_REPEATS = 4


class Kind(NamedTuple):
    """A kind of fingerprint. Two of one kind are equal by chance once in 2^bits."""

    noun: str
    bits: int
    complaint: str = "repeat an earlier one"


class Channel(NamedTuple):
    """Fingerprints are compared only within a channel, since a value that is passed on is not reused."""

    sender: str
    receiver: str
    is_opened: bool


BLOCKS = Kind("16-byte blocks", 60)
DIFFERENCES = Kind("XORs of two 16-byte blocks", 60)
NONCES = {"nonce": Kind("nonces", 60), "DGK nonce": Kind("DGK nonces", 45)}
NUMBERS = {
    aspect: Kind(
        f"wide {aspect}s", HIGHEST_BITS - 2, f"share their highest {HIGHEST_BITS} bits with an earlier one"
    )
    for aspect in ("value", "plaintext")
}


class Fingerprints:
    """Collects the fingerprints of one connection."""

    def __init__(self, runs: Iterable[Series] = ()) -> None:
        self.found: dict[tuple[Kind, Channel], list[tuple[Place, np.ndarray]]] = defaultdict(list)
        self._previous_blocks: dict[Place, np.ndarray] = {}
        for run in runs:
            self.add(run)

    def add(self, run: Series) -> None:
        """Add the fingerprints of the connection's next run."""
        for place, values in run.items():
            for kind, fingerprints in self._fingerprints(place, values):
                channel = Channel(place.sender, place.receiver, place.message == OPENED)
                self.found[kind, channel].append((place, fingerprints))

    def _fingerprints(self, place: Place, values: np.ndarray) -> Iterator[tuple[Kind, np.ndarray]]:
        if place.aspect in NONCES:
            yield NONCES[place.aspect], (values % (1 << 64)).astype(np.uint64)
        elif place.aspect in NUMBERS and values.dtype == object:
            wide = [x for x in values if x > 0 and x.bit_length() >= WIDE_BITS]
            yield NUMBERS[place.aspect], np.array([_width_and_highest_bits(x) for x in wide], np.uint64)
        elif place.aspect == "byte" and len(values) >= BLOCK_BYTES:
            blocks = _block_fingerprints(values)
            yield BLOCKS, blocks[blocks > 0]
            yield DIFFERENCES, _differences(blocks, blocks[1:])
            if place in self._previous_blocks:
                yield DIFFERENCES, _differences(blocks, self._previous_blocks[place])
            self._previous_blocks[place] = blocks


def check_repeats(connections: Sequence[Fingerprints], alpha: float) -> Iterator[Evidence]:
    """Find fingerprints that come again. One that other connections have too is a constant, not a reuse."""
    groups = dict.fromkeys(group for connection in connections for group in connection.found)
    for kind, channel in groups:
        counts = _count_repeats([connection.found.get((kind, channel), []) for connection in connections])
        per_connection = sum(count.total for count in counts) / len(connections)
        for place, total, repeated, shared in counts:
            # Values from a small set repeat within a connection, but then they are shared between them too.
            if repeated < min(LEAST_REPEATS, len(connections)) + 2 * shared:
                continue
            expected = total * per_connection / 2**kind.bits
            # λ^k/k! bounds a Poisson tail, and spares each worker the loading of scipy.
            p_value = math.exp(min(0, repeated * math.log(expected) - math.lgamma(repeated + 1)))
            if p_value * len(counts) * len(groups) <= alpha:
                detail = f"{repeated:,} of {total:,} {kind.noun} {kind.complaint} in their connection"
                chart = tally(kind.noun, {"new": total - repeated, "seen before": repeated})
                yield Evidence(place, "repeats", detail, repeated / total, p_value, chart)


class _Count(NamedTuple):
    place: Place
    total: int
    repeated: int
    """How many came earlier in their own connection, and in no other connection."""
    shared: int
    """How many came in an earlier connection."""


def _count_repeats(connections: list[list[tuple[Place, np.ndarray]]]) -> list[_Count]:
    """Count the repeats at each place, given each connection's fingerprints of one kind."""
    place_numbers: dict[Place, int] = {}
    arrays, connection_of_array, place_of_array = [], [], []
    for number, found in enumerate(connections):
        for place, fingerprints in found:
            arrays.append(fingerprints)
            connection_of_array.append(number)
            place_of_array.append(place_numbers.setdefault(place, len(place_numbers)))

    fingerprints, sizes = np.concatenate(arrays), [len(array) for array in arrays]
    totals = np.bincount(place_of_array, weights=sizes).astype(int).tolist()
    order = _positions_of_duplicates(fingerprints)
    array_numbers = np.searchsorted(np.cumsum(sizes), order, side="right")
    fingerprints = fingerprints[order]
    connection = np.take(connection_of_array, array_numbers)
    place = np.take(place_of_array, array_numbers)

    # These arrays compare each fingerprint but the first with the one before it.
    is_equal = fingerprints[1:] == fingerprints[:-1]
    is_shared = is_equal & (connection[1:] != connection[:-1])
    is_constant = np.isin(fingerprints[1:], fingerprints[1:][is_shared])

    def per_place(numbers: np.ndarray) -> list[int]:
        return np.bincount(numbers, minlength=len(place_numbers)).tolist()

    repeated, shared = per_place(place[1:][is_equal & ~is_constant]), per_place(place[1:][is_shared])
    return list(map(_Count, place_numbers, totals, repeated, shared))


def _positions_of_duplicates(values: np.ndarray) -> np.ndarray:
    """Return the positions of the values that occur more than once, by value and then by position."""
    # There are seldom any, and a plain sort shows that far sooner than a stable one.
    ordered = np.sort(values)
    duplicates = ordered[1:][ordered[1:] == ordered[:-1]]
    positions = np.flatnonzero(np.isin(values, duplicates))
    return positions[np.argsort(values[positions], kind="stable")]


def _width_and_highest_bits(number: int) -> int:
    width = number.bit_length()
    return (width << HIGHEST_BITS) | (number >> (width - HIGHEST_BITS))


def _block_fingerprints(data: np.ndarray) -> np.ndarray:
    """Return a fingerprint of each block. A block that does not look random, such as text, gets 0."""
    whole_blocks = data[: len(data) - len(data) % BLOCK_BYTES]
    words = np.frombuffer(whole_blocks.tobytes(), np.uint64).reshape(-1, 2)
    low, high = words[:, 0], words[:, 1]
    set_bits = np.bitwise_count(words)
    is_balanced = ((set_bits >= 16) & (set_bits <= 48)).all(axis=1)
    is_not_text = ((low | high) & NOT_ASCII) != 0
    # This is linear, so the XOR of two fingerprints is the fingerprint of the blocks' XOR.
    fingerprints = low ^ (high << np.uint64(1)) ^ (high >> np.uint64(3))
    return np.where(is_balanced & is_not_text, fingerprints, np.uint64(0))


def _differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the XOR of the blocks at each position, where both look random and they differ."""
    length = min(len(first), len(second))
    first, second = first[:length], second[:length]
    return (first ^ second)[(first > 0) & (second > 0) & (first != second)]

"""Random-looking values that come twice in one connection, or twice with the same difference.

Each value is cut down to a 64-bit token. Two numbers under one mask share their highest bits, so those
are a wide number's token.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..findings import Evidence, tally
from ..observations import OPENED, Place, Series

WIDE, HIGHEST = 40, 32
TOP_BITS = np.uint64(0x8080808080808080)


class Kind(NamedTuple):
    """Tokens of one kind are compared with each other. Two are equal by chance once in 2^bits."""

    noun: str
    bits: int
    complaint: str = "repeat an earlier one"
    channel: tuple[str, str, bool] = ("", "", False)
    """Sender, receiver, and whether they were opened. A value that is passed on is not one that is reused."""


BLOCKS = Kind("16-byte blocks", 60)
DIFFERENCES = Kind("XORs of two 16-byte blocks", 60)
NONCES = {"nonce": Kind("nonces", 60), "DGK nonce": Kind("DGK nonces", 45)}
NUMBERS = {
    aspect: Kind(f"wide {aspect}s", HIGHEST - 2, f"share their highest {HIGHEST} bits with an earlier one")
    for aspect in ("value", "plaintext")
}


class Tokens:
    """The tokens of one connection."""

    def __init__(self, runs: Iterable[Series] = ()) -> None:
        self.found: dict[Kind, list[tuple[Place, np.ndarray]]] = defaultdict(list)
        self._previous: dict[Place, np.ndarray] = {}
        for run in runs:
            self.add(run)

    def add(self, run: Series) -> None:
        """Add the tokens of the connection's next run."""
        for place, values in run.items():
            for kind, tokens in self._tokens(place, values):
                channel = place.sender, place.receiver, place.message == OPENED
                self.found[Kind(kind.noun, kind.bits, kind.complaint, channel)].append((place, tokens))

    def _tokens(self, place: Place, values: np.ndarray) -> Iterator[tuple[Kind, np.ndarray]]:
        if place.aspect in NONCES:
            yield NONCES[place.aspect], (values % (1 << 64)).astype(np.uint64)
        elif place.aspect in NUMBERS and values.dtype == object:
            wide = [(x, width) for x in values if x > 0 and (width := x.bit_length()) >= WIDE]
            highest = [width << HIGHEST | x >> (width - HIGHEST) for x, width in wide]
            yield NUMBERS[place.aspect], np.array(highest, np.uint64)
        elif place.aspect == "byte" and len(values) >= 16:
            blocks = _blocks(values)
            yield BLOCKS, blocks[blocks > 0]
            # Each block beside the next, and beside the one that stood in its place in the run before.
            for other in (blocks[1:], self._previous.get(place, blocks[:0])):
                a, b = blocks[: len(other)], other[: len(blocks)]
                yield DIFFERENCES, (a ^ b)[(a > 0) & (b > 0) & (a != b)]
            self._previous[place] = blocks


def repeats(connections: Sequence[Tokens], alpha: float) -> Iterator[Evidence]:
    """Find tokens that come again. One that other connections have too is a constant, and not reused."""
    kinds = dict.fromkeys(kind for connection in connections for kind in connection.found)
    for kind in kinds:
        pieces = [(i, *piece) for i, c in enumerate(connections) for piece in c.found.get(kind, [])]
        places = {place: i for i, place in enumerate(dict.fromkeys(place for _, place, _ in pieces))}
        tokens, sizes = np.concatenate([p[2] for p in pieces]), [len(p[2]) for p in pieces]
        order = np.argsort(tokens, kind="stable")
        tokens, owners = tokens[order], np.repeat([p[0] for p in pieces], sizes)[order]
        origins = np.repeat([places[p[1]] for p in pieces], sizes)[order]
        equal, own = tokens[1:] == tokens[:-1], owners[1:] == owners[:-1]
        common = np.isin(tokens[1:], tokens[1:][equal & ~own])
        for place, number in places.items():
            here, total = origins[1:] == number, int((origins == number).sum())
            again, shared = int((here & equal & ~common).sum()), int((here & equal & ~own).sum())
            if again < min(4, len(connections)) + 2 * shared:
                continue
            by_chance = total * len(tokens) / len(connections) / 2**kind.bits
            # λ^k/k! bounds a Poisson tail, and spares each worker the loading of scipy.
            p_value = math.exp(min(0, again * math.log(by_chance) - math.lgamma(again + 1)))
            if p_value * len(places) * len(kinds) <= alpha:
                detail = f"{again:,} of {total:,} {kind.noun} {kind.complaint} in their connection"
                chart = tally(kind.noun, {"new": total - again, "seen before": again})
                yield Evidence(place, "repeats", detail, again / total, p_value, chart)


def _blocks(data: np.ndarray) -> np.ndarray:
    """Tokens that XOR as their blocks do. Text, padding and small numbers get 0."""
    words = np.frombuffer(data[: len(data) // 16 * 16].tobytes(), np.uint64).reshape(-1, 2)
    weights = np.bitwise_count(words)
    random = ((weights >= 16) & (weights <= 48)).all(axis=1) & ((words[:, 0] | words[:, 1]) & TOP_BITS > 0)
    return (words[:, 0] ^ words[:, 1] << np.uint64(1) ^ words[:, 1] >> np.uint64(3)) * random

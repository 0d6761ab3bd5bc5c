"""Products of the server's weights with numbers on wires, as additive shares (Gilboa, Crypto 1999; as in
Demmler, Schneider and Zohner, NDSS 2015).

A wire should add its bit times w to a sum, for a vector w of the server's. The bit is p + (1 − 2p)·c, where
p is the colour of the label for 0, which the server knows, and c the colour of the client's label.

1. The server hashes the wire's two labels, to H_even and H_odd, and sends H_even − H_odd + (1 − 2p)·w.
2. The client hashes its own label, and adds that correction if c = 1. It now has H_even + c·(1 − 2p)·w.
3. The server's share is p·w − H_even.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ...arithmetic import ceil_div
from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..core.stream import Chunk, Stream
from ..crypto import words
from ..crypto.labels import LABEL
from ..plan.work import Estimate
from .ot_extension import OtExtension

BLOCKS_IN_CACHE = 1 << 13
MANY_ROWS = 24


class Corrections(Chunk, frozen=True):
    """Step 1, for each wire and row."""


class Weights(NamedTuple):
    """Rows of weights whose products are wanted modulo 2^bits.

    The server's `matrix` is (rows, columns), or (vectors, rows, columns) if each vector has its own.
    """

    rows: int
    bits: int
    matrix: np.ndarray | None


class Vectors(NamedTuple):
    """Numbers on wires: `labels` has the shape (places, vectors, columns).

    A number is `base` plus each of its bits times that bit's place value.
    """

    labels: np.ndarray
    places: Sequence[int]
    base: int = 0


class Gilboa(Part):
    """Multiplies vectors on wires by the server's matrices. Matrices given together share their hashes."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.ot, self.stream = session.part(OtExtension), Stream(self, Corrections)

    def run(self, x: Vectors, matrices: Sequence[Weights]) -> Steps[list[np.ndarray]]:
        """Give this party's share of each product, as uint64 of shape (vectors, rows)."""
        shares = [np.zeros((x.labels.shape[1], m.rows), words.word(m.bits)) for m in matrices]
        places = np.array([place % 2**64 for place in x.places], np.uint64)
        starts, blocks = _sections(matrices)
        for tile in _tiles(x.labels.shape, blocks):
            colour, hashes = self._hash(tile, x.labels, blocks)
            for weights, start, share in zip(matrices, starts, shares, strict=True):
                pads = [tile.spread_rows(_section(hashed, start, weights)) for hashed in hashes]
                bits = tile.spread_rows(colour.astype(share.dtype)[:, None], weights.rows)
                if self.serving:
                    steps = self._server(tile, weights, pads, bits, places[tile.places], x.base)
                else:
                    steps = self._client(tile, weights, pads[0], bits)
                share[tile.vectors] += yield from steps
        yield from self.stream.flush()
        shares = [
            share.astype(np.uint64) & (1 << m.bits) - 1 for share, m in zip(shares, matrices, strict=True)
        ]
        return shares if self.serving else [self.party.opened("share", share) for share in shares]

    def _server(
        self,
        tile: "_Tile",
        weights: Weights,
        pads: list[np.ndarray],
        p: np.ndarray,
        places: np.ndarray,
        base: int,
    ) -> Steps[np.ndarray]:
        (even, odd), word = pads, p.dtype
        w = tile.weights(weights).astype(word, order="C")
        place = tile.arranged(places.astype(word)[:, None, None, None], weights.rows)
        p_times_place = p * place
        # 1.
        even = np.ascontiguousarray(even)
        corrections = np.subtract(even, odd, order="C")
        corrections += (place - p_times_place - p_times_place) * w
        yield from self.stream.write(*words.to_planes(corrections, weights.bits))
        # 3.
        known = tile.over_places(p_times_place, weights.rows)
        if tile.places.start == 0:
            known += np.uint64(base % 2**64).astype(word)
        return tile.total(known * w, weights.rows) - tile.total(even, weights.rows)

    def _client(self, tile: "_Tile", weights: Weights, pads: np.ndarray, c: np.ndarray) -> Steps[np.ndarray]:
        # 2.
        data = yield from self.stream.read(pads.size * words.byte_size(weights.bits))
        terms = words.from_bytes(data, weights.bits).reshape(pads.shape) * c
        terms += pads
        return tile.total(terms, weights.rows)

    def _hash(self, tile: "_Tile", labels: np.ndarray, blocks: int) -> tuple[np.ndarray, np.ndarray]:
        """Each wire's colour, and the bytes of its hashes: H_even and H_odd, or the client's one."""
        scratch = self.ot.hash.scratch(2 if self.serving else 1, 2 * tile.size, blocks)
        tile.gather(labels, scratch.first)
        colour = scratch.first.view(np.uint8)[::16] & 1
        if self.serving:
            (even, odd), delta, where_odd = (
                scratch.labels,
                self.ot.deltas(2 * tile.size),
                scratch.find_masks(),
            )
            where_odd &= delta
            even ^= where_odd
            np.bitwise_xor(even, delta, odd)
        hashes = self.ot.hash.run(scratch)
        self.party.count("hash", hashes.size // 2)
        return colour, hashes.view(np.uint8).reshape(len(hashes), -1, 16 * blocks)

    def estimate(self, total: Estimate, wires: int, matrices: Sequence[Weights]) -> None:
        total.receive(wires * sum(m.rows * words.byte_size(m.bits) for m in matrices))


def _sections(matrices: Sequence[Weights]) -> tuple[list[int], int]:
    """The byte of a wire's hash at which each matrix's pads start, and the blocks that they fill."""
    starts, end = [], 0
    for weights in matrices:
        size = words.word(weights.bits).itemsize
        starts.append(ceil_div(end, size) * size)
        end = starts[-1] + weights.rows * size
    return starts, ceil_div(end, 16)


def _section(hashes: np.ndarray, start: int, weights: Weights) -> np.ndarray:
    word = words.word(weights.bits)
    return hashes.view(word)[:, start // word.itemsize :][:, : weights.rows]


class _Tile:
    """A block of wires that fits the cache.

    numpy is fast only along a long last axis, so a tile's arrays have their axes (places, vectors, columns
    and rows) in the order that puts a long one last.
    """

    def __init__(self, places: slice, vectors: slice, columns: slice) -> None:
        self.places, self.vectors, self.columns = places, vectors, columns
        shape = [part.stop - part.start for part in (places, vectors, columns)]
        self._order = sorted(range(3), key=shape.__getitem__)
        self._shape = [shape[axis] for axis in self._order]
        self.size = math.prod(shape)

    def gather(self, labels: np.ndarray, out: np.ndarray) -> None:
        """Copy the tile's labels into one run of words."""
        out.view(LABEL).reshape(self._shape)[:] = labels[self.places, self.vectors, self.columns].transpose(
            self._order
        )

    def spread_rows(self, by_wire: np.ndarray, rows: int | None = None) -> np.ndarray:
        """Arrange an array that has a line for each wire, in the order of `gather`."""
        lines = by_wire.reshape(*self._shape, -1)
        return lines if (rows or by_wire.shape[1]) >= MANY_ROWS else lines.transpose(3, 0, 1, 2)

    def arranged(self, array: np.ndarray, rows: int) -> np.ndarray:
        """Arrange an array whose axes are places, vectors, columns and rows."""
        return array.transpose(self._axes(rows))

    def weights(self, weights: Weights) -> np.ndarray:
        assert weights.matrix is not None
        matrix = weights.matrix[self.vectors] if weights.matrix.ndim == 3 else weights.matrix[None]
        return self.arranged(matrix[..., self.columns].swapaxes(1, 2)[None], weights.rows)

    def over_places(self, array: np.ndarray, rows: int) -> np.ndarray:
        return np.add.reduce(array, self._axes(rows).index(0), array.dtype, keepdims=True)

    def total(self, array: np.ndarray, rows: int) -> np.ndarray:
        """Sum over places and columns, which leaves (vectors, rows)."""
        axes = self._axes(rows)
        sums = np.add.reduce(array, (axes.index(0), axes.index(2)), array.dtype)
        return sums if rows >= MANY_ROWS else sums.T

    def _axes(self, rows: int) -> list[int]:
        return [*self._order, 3] if rows >= MANY_ROWS else [3, *self._order]


def _tiles(shape: tuple[int, ...], blocks: int) -> Iterator[_Tile]:
    cuts, wires = [], max(1, BLOCKS_IN_CACHE // blocks)
    for length in (shape[2], shape[0], shape[1]):
        size = ceil_div(length, ceil_div(length, wires))
        cuts.append(batches(length, size))
        wires = max(1, wires // size)
    return (
        _Tile(places, vectors, columns) for vectors, columns, places in product(cuts[2], cuts[0], cuts[1])
    )

"""Products of the server's weights with numbers on wires, as additive shares (Gilboa, Crypto 1999; as in
Demmler, Schneider and Zohner, NDSS 2015).

A wire should add its bit times w to a sum, for a vector w of the server's. The bit is p + (1 − 2p)·c, where
p is the colour of the label for 0, which the server knows, and c the colour of the client's label.

1. The server hashes the wire's two labels, to H_even and H_odd, and sends H_even − H_odd + (1 − 2p)·w.
2. The client hashes its own label, and adds that correction if c = 1. It now has H_even + c·(1 − 2p)·w.
3. The server's share is p·w − H_even.

For a wire of a number, w is a column of the weights times the wire's place value. tiles.py cuts the wires
into blocks, and lays their arrays out for speed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arithmetic import ceil_div
from ..core.party import Steps
from ..core.session import Part, Session
from ..core.stream import Chunk, Stream
from ..crypto import words
from ..crypto.labels import LABEL_BYTES
from ..plan.work import Estimate
from .ot_extension import OtExtension
from .tiles import Tile, TileLayout, tiles


class Corrections(Chunk, frozen=True):
    """The message of step 1, for each wire and row."""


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
        """Return this party's share of each product, as uint64 of shape (vectors, rows)."""
        vectors = x.labels.shape[1]
        sums = [np.zeros((vectors, weights.rows), words.word(weights.bits)) for weights in matrices]
        starts, blocks = _share_out_hash(matrices)
        for tile in tiles(x.labels.shape, blocks):
            colours, hashes = self._hash(tile, x.labels, blocks)
            for weights, start, total in zip(matrices, starts, sums, strict=True):
                layout = TileLayout(tile, weights.rows)
                colour = layout.by_wire(colours.astype(total.dtype))
                pads = [layout.by_wire(_pads(hashed, start, weights)) for hashed in hashes]
                if self.serving:
                    total[tile.vectors] += yield from self._server(layout, x, weights, colour, *pads)
                else:
                    total[tile.vectors] += yield from self._client(layout, weights, colour, *pads)
        yield from self.stream.flush()
        shares = [words.reduced(total, weights.bits) for total, weights in zip(sums, matrices, strict=True)]
        return shares if self.serving else [self.party.opened("share", share) for share in shares]

    def _server(
        self,
        layout: TileLayout,
        x: Vectors,
        weights: Weights,
        p: np.ndarray,
        even: np.ndarray,
        odd: np.ndarray,
    ) -> Steps[np.ndarray]:
        assert weights.matrix is not None
        columns = layout.by_column(weights.matrix).astype(p.dtype, order="C")
        place = layout.by_place(_residues(x.places, p.dtype))
        p_times_place = p * place
        # 1.
        even = np.ascontiguousarray(even)
        corrections = np.subtract(even, odd, order="C")
        corrections += (place - p_times_place - p_times_place) * columns
        yield from self.stream.write(*words.to_planes(corrections, weights.bits))
        # 3. A number's base is the server's to add, once.
        known = layout.sum_over_places(p_times_place)
        if layout.tile.places.start == 0:
            known += _residues([x.base], p.dtype)
        return layout.sum_by_vector(known * columns) - layout.sum_by_vector(even)

    def _client(
        self, layout: TileLayout, weights: Weights, c: np.ndarray, hashed: np.ndarray
    ) -> Steps[np.ndarray]:
        # 2.
        corrections = yield from self.stream.read(hashed.size * words.byte_size(weights.bits))
        terms = words.from_bytes(corrections, weights.bits).reshape(hashed.shape) * c
        terms += hashed
        return layout.sum_by_vector(terms)

    def _hash(self, tile: Tile, labels: np.ndarray, blocks: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each wire's colour, and the bytes of its hashes: H_even and H_odd, or the client's one."""
        size = 2 * tile.wires
        buffers = self.ot.hash.buffers(2 if self.serving else 1, size, blocks)
        tile.copy_labels(labels, buffers.first_labels)
        colours = buffers.first_labels.view(np.uint8)[::LABEL_BYTES, None] & 1
        if self.serving:
            # The even label is the one for 0, with Δ added if that is odd.
            even, odd = buffers.labels
            delta_if_odd = buffers.find_masks()
            delta_if_odd &= self.ot.deltas(size)
            even ^= delta_if_odd
            np.bitwise_xor(even, self.ot.deltas(size), odd)
        hashes = self.ot.hash.run(buffers)
        self.party.count("hash", hashes.size // 2)
        return colours, hashes.view(np.uint8).reshape(len(hashes), tile.wires, -1)

    def estimate(self, total: Estimate, wires: int, matrices: Sequence[Weights]) -> None:
        """Add the cost of multiplying so many wires by these matrices."""
        total.receive(wires * sum(weights.rows * words.byte_size(weights.bits) for weights in matrices))


def _share_out_hash(matrices: Sequence[Weights]) -> tuple[list[int], int]:
    """Return the byte of a wire's hash at which each matrix's pads start, and the blocks that all need."""
    starts, used, read = [], 0, 0
    for weights in matrices:
        starts.append(used)
        size = words.byte_size(weights.bits)
        used += weights.rows * size
        # The last pad is read as a whole word too.
        read = max(read, used - size + words.word(weights.bits).itemsize)
    return starts, ceil_div(read, LABEL_BYTES)


def _pads(hashes: np.ndarray, start: int, weights: Weights) -> np.ndarray:
    """Return a word of pad for each wire and row, given a row of bytes for each wire.

    A pad is only as long as its correction. The rest of its word overlaps the next pad, but carries only
    move upwards, and `to_planes` and `reduced` drop those bytes from the corrections and the shares.
    """
    wires, hash_bytes = hashes.shape
    word, strides = words.word(weights.bits).newbyteorder("<"), (hash_bytes, words.byte_size(weights.bits))
    return np.ndarray((wires, weights.rows), word, hashes, start, strides)


def _residues(numbers: Sequence[int], word: np.dtype) -> np.ndarray:
    return np.array([number % 2**64 for number in numbers], np.uint64).astype(word)

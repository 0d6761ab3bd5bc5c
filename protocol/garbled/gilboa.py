"""An affine map of bits on wires, giving additive shares (Gilboa, Crypto 1999; as in Demmler,
Schneider and Zohner, NDSS 2015).

A wire's bit x should add x·w to the sum, for a vector w of the server's. With H₀ and H₁ the hashes of
the wire's two labels, the server sends ±(H₀ − H₁ + w), which the client adds to its own hash when its
label's colour is 1. The sign is minus when it is the label for 0 that has that colour. Either way, the
client holds x·w plus a pad that the server knows.
"""

from typing import Literal

import numpy as np

from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..core.stream import Chunk, Stream
from ..crypto import words
from ..crypto.labels import colours
from ..plan.spec import Stage
from ..selection.scores import Shares
from .ot_extension import OtExtension

Order = Literal["C", "F"]

BLOCKS_IN_CACHE = 1 << 13


class Corrections(Chunk, frozen=True):
    pass


class Gilboa(Part):
    """Wires come number by number, each with `places` bits of those place values."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.ot, self.stream = session.part(OtExtension), Stream(self, Corrections)

    def run(
        self, wires: np.ndarray, places: list[int], secret: tuple[np.ndarray, np.ndarray] | None, stage: Stage
    ) -> Steps[Shares]:
        """`secret` is the server's weights and offsets."""
        return (
            self.server(wires, places, *secret, stage) if secret else self.client(wires, len(places), stage)
        )

    def server(
        self, wires: np.ndarray, places: list[int], weights: np.ndarray, offsets: np.ndarray, stage: Stage
    ) -> Steps[Shares]:
        word, order = words.word(stage.bits), _order(stage)
        share, pieces = offsets.astype(word), _pieces(wires, stage, len(places))
        delta = np.tile(self.ot.delta, pieces[0].stop)
        values = np.array([place % 2**64 for place in places], np.uint64).astype(word)
        values = np.tile(values, -(-pieces[0].stop // len(places)))
        for piece in pieces:
            zero = wires[2 * piece.start : 2 * piece.stop]
            for_zero, for_one = self._pads(np.stack([zero, zero ^ delta[: len(zero)]]), stage)
            difference = for_zero - for_one
            difference += _weights_on(piece, weights, len(places), values, order)
            flipped = difference * colours(zero).astype(word)[:, None]
            difference -= flipped
            difference -= flipped
            flipped -= for_zero
            share += flipped.sum(axis=0, dtype=word)
            yield from self.stream.write(words.to_bytes(difference.ravel(order), stage.bits))
        yield from self.stream.flush()
        return Shares(share, stage.bits)

    def client(self, wires: np.ndarray, places: int, stage: Stage) -> Steps[Shares]:
        word, order = words.word(stage.bits), _order(stage)
        share = np.zeros(stage.rows, word)
        for piece in _pieces(wires, stage, places):
            held = wires[2 * piece.start : 2 * piece.stop]
            (pads,) = self._pads(held[None], stage)
            data = yield from self.stream.read(pads.size * words.byte_size(stage.bits))
            corrections = words.from_bytes(data, stage.bits).reshape(pads.shape, order=order)
            pads += corrections * colours(held).astype(word)[:, None]
            share += pads.sum(axis=0, dtype=word)
        yield from self.stream.flush()
        return Shares(self.party.opened("share", share & (1 << stage.bits) - 1), stage.bits)

    def _pads(self, alternatives: np.ndarray, stage: Stage) -> list[np.ndarray]:
        """For each alternative, a word for each wire and row."""
        hashed = self.ot.hash(alternatives, _blocks(stage))
        self.party.count("hash", hashed.size // 2)
        pads = hashed.view(words.word(stage.bits)).reshape(len(hashed), alternatives.shape[1] // 2, -1)
        return [np.asarray(pad[:, : stage.rows], order=_order(stage)) for pad in pads]


def _blocks(stage: Stage) -> int:
    return -(-stage.rows * words.word(stage.bits).itemsize // 16)


def _order(stage: Stage) -> Order:
    """numpy is fast along the longer axis only."""
    return "F" if stage.rows < 24 else "C"


def _pieces(wires: np.ndarray, stage: Stage, places: int) -> list[slice]:
    """Whole numbers to a piece, or else single wires."""
    return batches(len(wires) // 2, BLOCKS_IN_CACHE // _blocks(stage) // places * places or 1)


def _weights_on(
    piece: slice, weights: np.ndarray, places: int, values: np.ndarray, order: Order
) -> np.ndarray:
    """For each wire, its number's weights times its place value. `values` repeats the place values."""
    (first, place), count = divmod(piece.start, places), piece.stop - piece.start
    columns = weights[:, first : first + -(-count // places)].astype(values.dtype)
    if places == 1:
        return columns.T
    values, each = values[place : place + count], count // columns.shape[1]
    if order == "F":
        return (columns.repeat(each, axis=1) * values).T
    return columns.T.repeat(each, axis=0) * values[:, None]

"""A private table look-up by 1-of-2^b oblivious transfer (Naor and Pinkas, STOC 1999).

The index is on b wires, whose labels serve as the b pairs of keys. The server orders the table by
colours, which are all that the client knows of the index, and takes a fresh mask from every entry. Each
entry goes under the XOR of b pads, one from the label that each of its index bits names, so the client
can open one entry only. That entry and the mask are shares of the value.
"""

import numpy as np

from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..core.stream import Chunk, Stream
from ..crypto import words
from ..crypto.labels import colours
from ..plan.plan import Table
from ..plan.spec import TableShape
from ..selection.engine import Numbers
from ..selection.scores import Shares
from . import circuits
from .circuits import Wires
from .garbled_engine import GarbledEngine, by_number, wires
from .gilboa import Gilboa

BLOCKS_IN_CACHE = 1 << 14


class Entries(Chunk, frozen=True):
    pass


class Lookup(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.engine, self.gilboa = session.part(GarbledEngine), session.part(Gilboa)
        self.ot, self.stream = self.engine.ot, Stream(self, Entries)

    def run(self, scores: Numbers, shape: TableShape, table: Table | None) -> Steps[Numbers]:
        """The plan's whole table stage. Scores come, and results go, raised by 2^(bits − 1)."""
        with self.party.phase("lookup"):
            index = by_number((yield from self.engine.run(self._clipped(wires(scores), shape))))
            index = index.reshape(len(scores), -1)
            shares = (
                yield from self.server(index, table.entries, shape) if table else self.client(index, shape)
            )
            entries = yield from self.engine.load(shares)
        with self.party.phase("kernel-sum"):
            raised = 1 << (shape.combined.bits - 1)
            secret = table and (table.combine.weights, table.combine.constants() + raised)
            places = [1 << i for i in range(entries.bits)]
            sums = yield from self.gilboa.run(by_number(entries), places, secret, shape.combined)
            return (yield from self.engine.load(sums))

    def server(self, index: np.ndarray, entries: np.ndarray, shape: TableShape) -> Steps[Shares]:
        word, positions = words.word(shape.entry_bits), np.arange(1 << shape.index_bits)
        masks = self.party.entropy.words(len(index)).astype(word)
        bit_is_set = -words.to_bits(positions, shape.index_bits).T.astype(word, order="C")
        for piece in _pieces(len(index), shape):
            zero = index[piece]
            delta = np.tile(self.ot.delta, shape.index_bits)
            even = zero ^ (colours(zero).repeat(2, axis=1).astype(np.uint64) * delta)
            hashed = self.ot.hash(np.stack([even, even ^ delta]).reshape(2, -1), _blocks(shape))
            self.party.count("hash", hashed.size // 2)
            for_even, for_odd = hashed.view(word).reshape(2, len(zero), shape.index_bits, -1)[
                ..., : len(positions)
            ]
            pads = np.bitwise_xor.reduce(for_even ^ (for_even ^ for_odd) & bit_is_set, axis=1)
            rows = np.arange(piece.start, piece.stop)[:, None] % len(entries)
            masked = entries[rows, positions ^ _position(zero)[:, None]].astype(word) - masks[piece, None]
            yield from self.stream.write(words.to_bytes((masked ^ pads).ravel(), shape.entry_bits))
        yield from self.stream.flush()
        return Shares(masks, shape.entry_bits)

    def client(self, index: np.ndarray, shape: TableShape) -> Steps[Shares]:
        word, shares = words.word(shape.entry_bits), []
        for piece in _pieces(len(index), shape):
            held, position = index[piece], _position(index[piece])
            rows, (block, within) = np.arange(len(held)), np.divmod(position, 16 // word.itemsize)
            hashed = self.ot.hash.one_block_of(held.ravel(), _blocks(shape), block.repeat(shape.index_bits))
            self.party.count("hash", hashed.size // 2)
            pads = np.bitwise_xor.reduce(hashed.view(word).reshape(len(held), shape.index_bits, -1), axis=1)
            data = yield from self.stream.read(
                len(held) * words.byte_size(shape.entry_bits) << shape.index_bits
            )
            entries = words.from_bytes(data, shape.entry_bits).reshape(len(held), -1)
            shares.append(entries[rows, position] ^ pads[rows, within])
        yield from self.stream.flush()
        share = np.concatenate(shares) & (1 << shape.entry_bits) - 1
        return Shares(self.party.opened("share", share), shape.entry_bits)

    def _clipped(self, score: Wires, shape: TableShape) -> Steps[Wires]:
        gates, not_negative, shifted = self.engine.gates, score[-1], score[:-1][shape.shift :]
        fits = yield from circuits.is_zero(gates, shifted[shape.index_bits :])
        inverted = yield from gates.conjoin(fits, gates.negate(circuits.resized(shifted, shape.index_bits)))
        return (yield from gates.conjoin(not_negative, gates.negate(inverted)))


def _position(index: np.ndarray) -> np.ndarray:
    return colours(index) @ (1 << np.arange(index.shape[1] // 2))


def _blocks(shape: TableShape) -> int:
    return -(-(words.word(shape.entry_bits).itemsize << shape.index_bits) // 16)


def _pieces(count: int, shape: TableShape) -> list[slice]:
    return batches(count, max(1, BLOCKS_IN_CACHE // (_blocks(shape) * shape.index_bits)))

"""A private table look-up by 1-of-2^b oblivious transfer (Naor and Pinkas, STOC 1999).

The index is on b wires, whose labels serve as the b pairs of keys.

1. The server orders the table by colours, which are all that the client knows of the index.
2. It takes one fresh mask from every entry. That mask is its share.
3. It sends each entry under the XOR of b pads, one from the label that each bit of its position names.
4. The client has all b labels for one entry only. That entry is its share.
"""

import numpy as np

from ...arithmetic import ceil_div
from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..core.stream import Chunk, Stream
from ..crypto import words
from ..crypto.labels import colours, spread
from ..plan.work import Estimate
from ..selection.engine import Numbers
from .ot_extension import OtExtension

BLOCKS_IN_CACHE = 1 << 14


class Entries(Chunk, frozen=True):
    """Step 3."""


class Lookup(Part):
    """Gives shares, modulo 2^bits, of the entries that numbers on wires pick from the server's tables."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.ot, self.stream = session.part(OtExtension), Stream(self, Entries)

    def server(
        self, index: Numbers, tables: np.ndarray, rows: np.ndarray, factors: np.ndarray, bits: int
    ) -> Steps[np.ndarray]:
        """Look-up i is in tables[rows[i]], which has 2^index.bits entries. It is scaled by factors[i]."""
        word, positions = words.word(bits), np.arange(1 << index.bits)
        masks, factors = self.party.entropy.words(len(index)).astype(word), factors.astype(word)
        for piece in _pieces(index, bits):
            zero = _by_number(index[piece])
            # 1.
            entries = tables[rows[piece, None], positions ^ _position(zero)[:, None]].astype(word)
            # 2.
            entries *= factors[piece, None]
            entries -= masks[piece, None]
            # 3.
            entries ^= self._pads(zero, bits)
            yield from self.stream.write(*words.to_planes(entries, bits))
        yield from self.stream.flush()
        return masks.astype(np.uint64)

    def client(self, index: Numbers, bits: int) -> Steps[np.ndarray]:
        """Open the one entry of each table that the labels unlock."""
        word, shares = words.word(bits), []
        for piece in _pieces(index, bits):
            held = _by_number(index[piece])
            # 4.
            rows, position = np.arange(len(held)), _position(held)
            block, within = np.divmod(position, 16 // word.itemsize)
            hashed = self.ot.hash.one_block_of(
                held.ravel(), _blocks(index.bits, bits), block.repeat(index.bits)
            )
            self.party.count("hash", hashed.size // 2)
            pads = np.bitwise_xor.reduce(hashed.view(word).reshape(len(held), index.bits, -1), axis=1)
            data = yield from self.stream.read(len(held) * words.byte_size(bits) << index.bits)
            entries = words.from_bytes(data, bits).reshape(len(held), -1)
            shares.append(entries[rows, position] ^ pads[rows, within])
        yield from self.stream.flush()
        return self.party.opened("share", np.concatenate(shares).astype(np.uint64) & (1 << bits) - 1)

    def estimate(self, total: Estimate, count: int, index_bits: int, bits: int) -> None:
        total.receive(count * words.byte_size(bits) << index_bits)

    def _pads(self, zero: np.ndarray, bits: int) -> np.ndarray:
        """The pad of every position, for each look-up."""
        word, index_bits, delta = words.word(bits), zero.shape[1] // 2, self.ot.deltas(zero.shape[1])
        even = zero ^ (spread(colours(zero)) & delta)
        hashed = self.ot.hash(np.stack([even, even ^ delta]).reshape(2, -1), _blocks(index_bits, bits))
        self.party.count("hash", hashed.size // 2)
        from_even, from_odd = hashed.view(word).reshape(2, len(zero), index_bits, -1)[..., : 1 << index_bits]
        from_odd ^= from_even
        from_odd &= -words.to_bits(np.arange(1 << index_bits), index_bits).astype(word)
        from_odd ^= from_even
        return np.bitwise_xor.reduce(from_odd, axis=1)


def _by_number(index: Numbers) -> np.ndarray:
    """A row of labels for each number."""
    return np.ascontiguousarray(index.lanes.T).view(np.uint64)


def _position(labels: np.ndarray) -> np.ndarray:
    return colours(labels) @ (1 << np.arange(labels.shape[1] // 2))


def _blocks(index_bits: int, bits: int) -> int:
    return ceil_div(words.word(bits).itemsize << index_bits, 16)


def _pieces(index: Numbers, bits: int) -> list[slice]:
    return batches(len(index), max(1, BLOCKS_IN_CACHE // (_blocks(index.bits, bits) * index.bits)))

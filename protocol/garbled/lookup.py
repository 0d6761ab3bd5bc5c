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
from ..crypto.labels import LABEL_BYTES, bit_masks, colours
from ..plan.work import Estimate
from ..selection.engine import Numbers
from .ot_extension import OtExtension

BLOCKS_IN_CACHE = 1 << 14


class Entries(Chunk, frozen=True):
    """The tables under their pads, from step 3."""


class Lookup(Part):
    """Gives shares, modulo 2^bits, of the entries that numbers on wires pick from the server's tables."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.ot, self.stream = session.part(OtExtension), Stream(self, Entries)

    def server(
        self, index: Numbers, tables: np.ndarray, rows: np.ndarray, factors: np.ndarray, bits: int
    ) -> Steps[np.ndarray]:
        """Return the server's shares. Look-up i is in tables[rows[i]], and is multiplied by factors[i].

        Each table has 2^index.bits entries.
        """
        word, positions = words.word(bits), np.arange(1 << index.bits)
        masks, factors = self.party.entropy.words(len(index)).astype(word), factors.astype(word)
        for piece in _pieces(index, bits):
            zero_labels = _labels_by_number(index[piece])
            # 1.
            order = positions ^ _position(zero_labels)[:, None]
            entries = tables[rows[piece, None], order].astype(word)
            entries *= factors[piece, None]
            # 2.
            entries -= masks[piece, None]
            # 3.
            entries ^= self._all_pads(zero_labels, bits)
            yield from self.stream.write(*words.to_planes(entries, bits))
        yield from self.stream.flush()
        return masks.astype(np.uint64)

    def client(self, index: Numbers, bits: int) -> Steps[np.ndarray]:
        """Return the client's shares, from the one entry of each table that its labels open."""
        table_bytes, shares = words.byte_size(bits) << index.bits, []
        for piece in _pieces(index, bits):
            held = _labels_by_number(index[piece])
            # 4.
            pads = self._own_pads(held, bits)
            data = yield from self.stream.read(len(held) * table_bytes)
            entries = words.from_bytes(data, bits).reshape(len(held), -1)
            shares.append(entries[np.arange(len(held)), _position(held)] ^ pads)
        yield from self.stream.flush()
        return self.party.opened("share", words.reduced(np.concatenate(shares), bits))

    def estimate(self, total: Estimate, count: int, index_bits: int, bits: int) -> None:
        """Add the cost of so many look-ups."""
        total.receive(count * (words.byte_size(bits) << index_bits))

    def _all_pads(self, zero_labels: np.ndarray, bits: int) -> np.ndarray:
        """Return the pad of every position, for each look-up. A label's hash has a word for each position."""
        count, index_bits = len(zero_labels), zero_labels.shape[1] // 2
        word, size, delta = words.word(bits), 1 << index_bits, self.ot.deltas(2 * index_bits)
        even = zero_labels ^ (bit_masks(colours(zero_labels)) & delta)
        hashed = self.ot.hash(np.stack([even, even ^ delta]).reshape(2, -1), _blocks(index_bits, bits))
        self.party.count("hash", hashed.size // 2)
        from_even, chosen = hashed.view(word).reshape(2, count, index_bits, -1)[..., :size]
        # Keep the odd label's word where the position has that bit set, and take the even one's elsewhere.
        chosen ^= from_even
        chosen &= -words.to_bits(np.arange(size), index_bits).astype(word)
        chosen ^= from_even
        return np.bitwise_xor.reduce(chosen, axis=1)

    def _own_pads(self, held: np.ndarray, bits: int) -> np.ndarray:
        """Return the pad of the position that the labels name. Only the block that holds it is hashed."""
        count, index_bits, word = len(held), held.shape[1] // 2, words.word(bits)
        block, within_block = np.divmod(_position(held), LABEL_BYTES // word.itemsize)
        hashed = self.ot.hash.one_block_of(held.ravel(), _blocks(index_bits, bits), block.repeat(index_bits))
        self.party.count("hash", hashed.size // 2)
        blocks = np.bitwise_xor.reduce(hashed.view(word).reshape(count, index_bits, -1), axis=1)
        return blocks[np.arange(count), within_block]


def _labels_by_number(index: Numbers) -> np.ndarray:
    """Return a row of labels for each number."""
    return np.ascontiguousarray(index.lanes.T).view(np.uint64)


def _position(labels: np.ndarray) -> np.ndarray:
    """Return the number whose bits are the colours of each row of labels."""
    return colours(labels) @ (1 << np.arange(labels.shape[1] // 2))


def _blocks(index_bits: int, bits: int) -> int:
    """Return how many blocks of hash pad a whole table."""
    return ceil_div(words.word(bits).itemsize << index_bits, LABEL_BYTES)


def _pieces(index: Numbers, bits: int) -> list[slice]:
    blocks_each = _blocks(index.bits, bits) * index.bits
    return batches(len(index), max(1, BLOCKS_IN_CACHE // blocks_each))

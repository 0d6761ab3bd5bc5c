"""Correlated OT: semi-honest SoftSpokenOT (Roy, Crypto 2022) with k = 4, at 4 bytes a transfer.

For each of the client's bits x, the server ends with a label K and the client with K ⊕ x·Δ. That is a
garbled wire, so OT and garbling share one Δ and one hash, for as long as the connection lasts.

Set-up gives the server all but one leaf of 32 trees, by base OT on each level's two sums. Afterwards the
client has u and v, and the server v ⊕ Δ·u. The client sends u ⊕ x, which turns that into v ⊕ Δ·x.
"""

import numpy as np

from ...errors import PeerError
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..crypto import labels, subspace
from ..crypto.stock import Stock
from ..crypto.subspace import DEPTH, SEED, TREES
from .base_ot import BaseOt

WORDS_A_MESSAGE = 384


class TreeSums(Message, frozen=True):
    """Each level's two sums, under the two keys of a base OT."""

    sums: bytes


class HashKey(Message, frozen=True):
    key: bytes


class Choices(Message, frozen=True):
    """u ⊕ x for each tree."""

    masked: bytes


class OtExtension(Part):
    hash: labels.Hash
    delta: np.ndarray
    """Δ at the server. Zero at the client, so that both negate a wire by XORing it in."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.base = session.part(BaseOt)

    def setup(self) -> Steps[None]:
        # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise each
        # query would fault the pages of all its arrays in afresh.
        np.empty(1 << 24, np.uint8)
        streams = subspace.Streams(
            (yield from self._server_trees() if self.serving else self._client_trees())
        )
        self._columns = Stock(
            lambda words: streams.fold(words).T, step=WORDS_A_MESSAGE, guess=1536, most=2048, brief=True
        )
        self.party.stocks.append(self._columns)

    def client(self, bits: np.ndarray) -> Steps[np.ndarray]:
        x = np.append(bits, np.zeros(-len(bits) % 64, np.uint8)).reshape(-1, 64)
        out, pieces = np.empty((len(x), 128), np.uint64), batches(len(x), WORDS_A_MESSAGE)
        for batch in pieces:
            v, u = self._take(batch)
            out[batch].reshape(v.shape)[:] = v
            yield from self.send(Choices((u ^ labels.row_of(x[batch])).tobytes()))
        # Only now, while the server is at work.
        for batch in pieces:
            out[batch] = labels.transpose(out[batch].reshape(128, -1)).reshape(-1, 128)
        self.party.count("ot", len(bits))
        return out.ravel()[: 2 * len(bits)]

    def server(self, count: int) -> Steps[np.ndarray]:
        out = np.empty((-(-count // 64), 128), np.uint64)
        for batch in batches(len(out), WORDS_A_MESSAGE):
            w, junk = self._take(batch)
            masked = (yield from self.receive(Choices, junk.nbytes)).masked
            if len(masked) != junk.nbytes:
                raise PeerError(f"expected {junk.nbytes} bytes of OT choices, not {len(masked)}")
            rows = (self._delta_rows & np.frombuffer(masked, "<u8").reshape(TREES, 1, -1)).reshape(128, -1)
            rows ^= w
            out[batch] = labels.transpose(rows).reshape(-1, 128)
        self.party.count("ot", count)
        return out.ravel()[: 2 * count]

    def _client_trees(self) -> Steps[list[list[int]]]:
        self.delta = np.zeros(2, np.uint64)
        keys = yield from self.base.sender(128)
        key = (yield from self.receive(HashKey)).key
        if len(key) != 16:
            raise PeerError("the hash key is not 16 bytes")
        self.hash = labels.Hash(key)
        trees, sums = zip(*(subspace.plant(self.party.entropy) for _ in range(TREES)), strict=True)
        pairs = zip(np.array(sums, object).ravel(), (key for pair in keys for key in pair), strict=True)
        yield from self.send(TreeSums(b"".join((s ^ int.from_bytes(key)).to_bytes(SEED) for s, key in pairs)))
        return list(trees)

    def _server_trees(self) -> Steps[list[list[int]]]:
        delta = self.party.entropy.integers(1, 128)[0] | 1
        bits = [delta >> i & 1 for i in range(128)]
        self.delta = np.frombuffer(delta.to_bytes(16, "little"), "<u8")
        self._delta_rows = -np.array(bits, np.uint64).reshape(TREES, DEPTH, 1)
        keys = yield from self.base.chooser([1 - bit for bit in bits])
        key = self.party.entropy.read(16)
        self.hash = labels.Hash(key)
        yield from self.send(HashKey(key))

        data = (yield from self.receive(TreeSums, 256 * SEED)).sums
        if len(data) != 256 * SEED:
            raise PeerError(f"expected {256 * SEED} bytes of tree sums, not {len(data)}")
        chosen = [data[(2 * i + 1 - bit) * SEED :][:SEED] for i, bit in enumerate(bits)]
        sums = [int.from_bytes(s) ^ int.from_bytes(key) for s, key in zip(chosen, keys, strict=True)]
        return [
            subspace.regrow(delta >> i & (1 << DEPTH) - 1, sums[i : i + DEPTH]) for i in range(0, 128, DEPTH)
        ]

    def _take(self, batch: slice) -> tuple[np.ndarray, np.ndarray]:
        pieces = [piece.T for piece in self._columns.take(batch.stop - batch.start)]
        columns = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)
        return columns[:128], columns[128:]

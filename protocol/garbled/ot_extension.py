"""Correlated OT: SoftSpokenOT (Roy, Crypto 2022) with k = 4, at 4 bytes a transfer, and with its checks.

For each of the client's bits x, the server ends with a label K and the client with K ⊕ x·Δ. That is a
garbled wire, so OT and garbling share one Δ and one hash, for as long as the connection lasts.

Once a connection:
1. The client grows 32 trees. By base OT on each level's two sums, the server gets all leaves but one of each.
2. The client commits to the leaves, and the server checks its own against the commitment.

For each message of transfers:
3. From the leaves' streams the client has u and 128 rows v_i, and the server w_i = v_i ⊕ Δ_i·u.
4. The client puts 128 random bits before x, and sends u ⊕ x for each tree. The server gets q_i = v_i ⊕ Δ_i·x.
5. All that the client has sent so far picks a linear hash R. The client sends R(x), which the random bits
   hide, and a digest of the R(v_i). The server checks them against R(q_i) ⊕ Δ_i·R(x). A client that used
   different x in different trees passes only by guessing those trees' bits of Δ.
6. The columns of v and of q are the labels.
"""

import hashlib
import hmac

import numpy as np

from ...arithmetic import ceil_div
from ...errors import CheatDetected, PeerError
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..crypto import labels, subspace
from ..crypto.randomness_pool import RandomnessPool
from ..crypto.subspace import DEPTH, PROOF, SEED, TREES
from ..plan.work import Estimate
from .base_ot import BaseOt

WORDS_A_MESSAGE = 512
PADDING_WORDS = 2
"""They come first, to fill one whole block of R. Split over two, they would not always hide R(x)."""


class HashSeed(Message, frozen=True):
    """From which the keys of the labels' hash are derived."""

    seed: bytes


class Trees(Message, frozen=True):
    """Each level's two sums, under the two keys of a base OT, and each tree's commitment."""

    sums: bytes
    proofs: bytes


class Choices(Message, frozen=True):
    """u ⊕ x for each tree, R(x), and the digest of the R(v_i)."""

    masked: bytes
    hashed: bytes
    digest: bytes


class OtExtension(Part):
    """Turns the client's bits into garbled wires. A failed check raises `CheatDetected`."""

    hash: labels.Hash
    delta: np.ndarray
    """Δ at the server. Zero at the client, so that both negate a wire by XORing it in."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.base = session.part(BaseOt)
        self.transcript = hashlib.sha256()
        self._deltas = np.zeros(0, np.uint64)

    def setup(self) -> Steps[None]:
        labels.keep_freed_memory()
        streams = subspace.Streams((yield from self._regrow_trees() if self.serving else self._send_trees()))
        self._columns = RandomnessPool(
            lambda words: streams.fold(words).T,
            step=WORDS_A_MESSAGE + PADDING_WORDS,
            guess=1536,
            most=2048,
            brief=True,
        )
        self.party.pools.append(self._columns)

    def client(self, bits: np.ndarray) -> Steps[np.ndarray]:
        """Give the label of each bit."""
        x = np.append(bits, np.zeros(-len(bits) % 64, np.uint8)).reshape(-1, 64)
        out, pieces = np.empty((len(x), 128), np.uint64), batches(len(x), WORDS_A_MESSAGE)
        for piece in pieces:
            # 3.
            v, u = self._take(piece)
            # 4.
            padded = np.append(self.party.entropy.words(PADDING_WORDS), labels.row_of(x[piece]))
            masked = self.masked(u, padded).tobytes()
            # 5.
            key = self._challenge(masked)
            hashed = subspace.row_hashes(key, padded[None]).tobytes()
            yield from self.send(Choices(masked, hashed, _digest(subspace.row_hashes(key, v))))
            out[piece].reshape(128, -1)[:] = v[:, PADDING_WORDS:]
        # 6. Only now, while the server is at work.
        for piece in pieces:
            labels.transpose(out[piece].reshape(128, -1).copy(), out[piece].reshape(64, -1, 2))
        self.party.count("ot", len(bits))
        return out.ravel()[: 2 * len(bits)]

    def server(self, count: int) -> Steps[np.ndarray]:
        """Give the label for 0 of each of the client's `count` bits."""
        out = np.empty((ceil_div(count, 64), 128), np.uint64)
        for piece in batches(len(out), WORDS_A_MESSAGE):
            # 3. The server's own u is junk, but has the right size.
            w, u = self._take(piece)
            # 4.
            choices = yield from self.receive(Choices, u.nbytes)
            if (len(choices.masked), len(choices.hashed)) != (u.nbytes, 16):
                raise PeerError(f"expected {u.nbytes} bytes of OT choices and a hash of 16")
            q = (self._delta_masks & np.frombuffer(choices.masked, "<u8").reshape(TREES, 1, -1)).reshape(
                128, -1
            )
            q ^= w
            # 5.
            self.check_choices(q, choices)
            # 6.
            labels.transpose(q[:, PADDING_WORDS:].copy(), out[piece].reshape(64, -1, 2))
        self.party.count("ot", count)
        return out.ravel()[: 2 * count]

    def masked(self, u: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The same bits under each tree's pad."""
        return u ^ x

    def check_choices(self, q: np.ndarray, choices: Choices) -> None:
        """Make sure that the client used the same bits in every tree."""
        hashes = subspace.row_hashes(self._challenge(choices.masked), q)
        hashes ^= self._delta_masks.reshape(128, 1) & np.frombuffer(choices.hashed, "<u8")
        if not hmac.compare_digest(_digest(hashes), choices.digest):
            raise CheatDetected("the client's OT choices are not consistent", tell=self.session.peer)

    def check_trees(self, deltas: list[int], trees: list[list[int]], proofs: list[bytes]) -> None:
        """Make sure that the leaves do not depend on Δ. All trees are checked, so that time tells nothing."""
        if not all([subspace.is_consistent(*tree) for tree in zip(deltas, trees, proofs, strict=True)]):  # noqa: C419
            raise CheatDetected("the client's OT trees are not consistent", tell=self.session.peer)

    def deltas(self, words: int) -> np.ndarray:
        """Δ repeated to fill so many words, because numpy is slow to broadcast a pair."""
        if len(self._deltas) < words:
            self._deltas = np.tile(self.delta, words // 2)
        return self._deltas[:words]

    def estimate(self, total: Estimate, count: int) -> None:
        words = ceil_div(count, 64)
        total.send(8 * TREES * (words + PADDING_WORDS * ceil_div(words, WORDS_A_MESSAGE)))

    def _send_trees(self) -> Steps[list[list[int]]]:
        self.delta = np.zeros(2, np.uint64)
        seed = (yield from self.receive(HashSeed)).seed
        keys = [key for pair in (yield from self.base.sender(128)) for key in pair]
        # 1.
        trees, levels = zip(*(subspace.plant(self.party.entropy) for _ in range(TREES)), strict=True)
        sums = [total for tree in levels for pair in tree for total in pair]
        hidden = b"".join(
            (total ^ int.from_bytes(key)).to_bytes(SEED) for total, key in zip(sums, keys, strict=True)
        )
        # 2.
        message = Trees(hidden, b"".join(map(subspace.prove, trees)))
        yield from self.send(message)
        self._begin(seed, message)
        return list(trees)

    def _regrow_trees(self) -> Steps[list[list[int]]]:
        delta, seed = self.party.entropy.integers(1, 128)[0] | 1, self.party.entropy.read(SEED)
        bits = [delta >> i & 1 for i in range(128)]
        self.delta = np.frombuffer(delta.to_bytes(16, "little"), "<u8")
        self._delta_masks = -np.array(bits, np.uint64).reshape(TREES, DEPTH, 1)
        yield from self.send(HashSeed(seed))
        # 1. At each level the server takes the sum on the side that Δ does not.
        keys = yield from self.base.chooser([1 - bit for bit in bits])
        message = yield from self.receive(Trees, 256 * SEED + 2 * TREES * PROOF)
        pairs, proofs = _cut(message.sums, 128, 2 * SEED), _cut(message.proofs, TREES, 2 * PROOF)
        chosen = [(pair[SEED:], pair[:SEED])[bit] for pair, bit in zip(pairs, bits, strict=True)]
        sums = [int.from_bytes(total) ^ int.from_bytes(key) for total, key in zip(chosen, keys, strict=True)]
        deltas = [delta >> start & (1 << DEPTH) - 1 for start in range(0, 128, DEPTH)]
        trees = [subspace.regrow(deltas[i], sums[DEPTH * i : DEPTH * (i + 1)]) for i in range(TREES)]
        # 2.
        self.check_trees(deltas, trees, proofs)
        self._begin(seed, message)
        return trees

    def _begin(self, seed: bytes, trees: Trees) -> None:
        self.hash = labels.Hash(seed)
        self.transcript.update(seed + self.base.transcript + trees.sums + trees.proofs)

    def _challenge(self, masked: bytes) -> bytes:
        """The key of R (Fiat and Shamir, Crypto 1986)."""
        self.transcript.update(masked)
        return self.transcript.digest()[:16]

    def _take(self, piece: slice) -> tuple[np.ndarray, np.ndarray]:
        parts = [part.T for part in self._columns.take(piece.stop - piece.start + PADDING_WORDS)]
        columns = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        return columns[:128], columns[128:]


def _digest(hashes: np.ndarray) -> bytes:
    return hashlib.sha256(hashes.tobytes()).digest()


def _cut(data: bytes, count: int, size: int) -> list[bytes]:
    if len(data) != count * size:
        raise PeerError(f"expected {count * size} bytes of OT trees, not {len(data)}")
    return [data[start : start + size] for start in range(0, len(data), size)]

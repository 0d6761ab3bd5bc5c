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
from ..crypto import ggm, labels, vole
from ..crypto.ggm import COMMITMENT_BYTES, DEPTH, SEED_BYTES
from ..crypto.label_hash import LabelHash
from ..crypto.randomness_pool import RandomnessPool
from ..crypto.vole import LEAVES, TREES
from ..plan.work import Estimate
from .base_ot import BaseOt

BYTES_A_TRANSFER = TREES // 8
WORDS_A_MESSAGE = 512
"""A word of a row holds 64 transfers."""
PADDING_WORDS = 2
"""The random bits come first, to fill one whole block of R. Split over two, they might not hide R(x)."""


class HashSeed(Message, frozen=True):
    """The seed of the AES keys under which labels are hashed."""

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

    hash: LabelHash
    delta: np.ndarray
    """Δ at the server, and zero at the client."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.base = session.part(BaseOt)
        self.transcript = hashlib.sha256()
        self._deltas = np.zeros(0, np.uint64)

    # Once a connection.

    def setup(self) -> Steps[None]:
        streams = yield from (self._receive_trees() if self.serving else self._send_trees())
        # Step 3 needs no input, so it is done while a party would otherwise wait.
        self._sums = RandomnessPool(
            lambda words: streams.next_sums(words).T,
            step=WORDS_A_MESSAGE + PADDING_WORDS,
            guess=3 * WORDS_A_MESSAGE,
            most=4 * WORDS_A_MESSAGE,
            brief=True,
        )
        self.party.pools.append(self._sums)

    def grow_trees(self) -> list[ggm.Tree]:
        """Draw the client's trees."""
        return [ggm.grow(self.party.entropy) for _ in range(TREES)]

    def _send_trees(self) -> Steps[vole.Streams]:
        self.delta = np.zeros(2, np.uint64)
        seed = (yield from self.receive(HashSeed)).seed
        # 1 and 2. All that needs no key is done first, while the server prepares its base OTs.
        trees = self.grow_trees()
        streams = vole.Streams([tree.leaves for tree in trees])
        commitments = b"".join(ggm.commit(tree.leaves) for tree in trees)
        sums = [total for tree in trees for pair in tree.level_sums for total in pair]
        keys = [key for pair in (yield from self.base.sender(128)) for key in pair]
        hidden = [total ^ int.from_bytes(key) for total, key in zip(sums, keys, strict=True)]
        message = Trees(b"".join(total.to_bytes(SEED_BYTES) for total in hidden), commitments)
        yield from self.send(message)
        self._start_hashes(seed, message)
        return streams

    def _receive_trees(self) -> Steps[vole.Streams]:
        delta = self.party.entropy.integers(1, 128)[0] | 1
        delta_bits = [delta >> i & 1 for i in range(128)]
        self.delta = np.frombuffer(delta.to_bytes(16, "little"), "<u8")
        self._delta_masks = -np.array(delta_bits, np.uint64).reshape(TREES, DEPTH, 1)
        seed = self.party.entropy.read(SEED_BYTES)
        yield from self.send(HashSeed(seed))
        # 1. At each level the server takes the sum on the side that Δ does not.
        sides = [1 - bit for bit in delta_bits]
        keys = yield from self.base.chooser(sides)
        message = yield from self.receive(Trees, 256 * SEED_BYTES + TREES * COMMITMENT_BYTES)
        hidden = _cut(message.sums, 256, SEED_BYTES)
        sums = [int.from_bytes(hidden[2 * i + sides[i]]) ^ int.from_bytes(keys[i]) for i in range(128)]
        punctures = [(delta >> DEPTH * tree) % LEAVES for tree in range(TREES)]
        trees = [
            ggm.grow_punctured(puncture, sums[levels])
            for puncture, levels in zip(punctures, batches(128, DEPTH), strict=True)
        ]
        # 2.
        self.check_trees(punctures, trees, _cut(message.proofs, TREES, COMMITMENT_BYTES))
        self._start_hashes(seed, message)
        return vole.Streams(trees)

    def check_trees(self, punctures: list[int], trees: list[list[int]], commitments: list[bytes]) -> None:
        """Make sure that the leaves do not depend on Δ."""
        # Checks every tree: the time saved by stopping at a bad one would tell the client about Δ.
        verdicts = [ggm.is_consistent(*tree) for tree in zip(punctures, trees, commitments, strict=True)]
        if not all(verdicts):
            raise CheatDetected("the client's OT trees are not consistent", tell=self.session.peer)

    def _start_hashes(self, seed: bytes, trees: Trees) -> None:
        self.hash = LabelHash(seed)
        self.transcript.update(seed + self.base.transcript + trees.sums + trees.proofs)

    # For each message of transfers.

    def client(self, bits: np.ndarray) -> Steps[np.ndarray]:
        """Return the label of each bit."""
        x = np.append(bits, np.zeros(-len(bits) % 64, np.uint8)).reshape(-1, 64)
        out = np.empty((len(x), 128), np.uint64)
        pieces = batches(len(x), WORDS_A_MESSAGE)
        for piece in pieces:
            # 3.
            v, u = self._next_rows(piece)
            # 4.
            padded = np.append(self.party.entropy.words(PADDING_WORDS), labels.row_of(x[piece]))
            masked = self.masked(u, padded).tobytes()
            # 5.
            key = self._challenge(masked)
            hashed = vole.row_hashes(key, padded[None]).tobytes()
            yield from self.send(Choices(masked, hashed, _digest(vole.row_hashes(key, v))))
            out[piece].reshape(128, -1)[:] = v[:, PADDING_WORDS:]
        # 6. This is left until all is sent, so that the server can work meanwhile.
        for piece in pieces:
            _rows_to_labels(out[piece].reshape(128, -1), out[piece])
        self.party.count("ot", len(bits))
        return out.ravel()[: 2 * len(bits)]

    def server(self, count: int) -> Steps[np.ndarray]:
        """Return the label for 0 of each of the client's `count` bits."""
        out = np.empty((ceil_div(count, 64), 128), np.uint64)
        for piece in batches(len(out), WORDS_A_MESSAGE):
            # 3. The server's own u is junk, but has the right size.
            w, u = self._next_rows(piece)
            # 4.
            choices = yield from self.receive(Choices, u.nbytes)
            if (len(choices.masked), len(choices.hashed)) != (u.nbytes, 16):
                raise PeerError(f"expected {u.nbytes} bytes of OT choices and a hash of 16")
            masked = np.frombuffer(choices.masked, "<u8").reshape(TREES, 1, -1)
            q = (self._delta_masks & masked).reshape(128, -1)
            q ^= w
            # 5.
            self.check_choices(q, choices)
            # 6.
            _rows_to_labels(q[:, PADDING_WORDS:], out[piece])
        self.party.count("ot", count)
        return out.ravel()[: 2 * count]

    def masked(self, u: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Put the same bits under each tree's pad."""
        return u ^ x

    def check_choices(self, q: np.ndarray, choices: Choices) -> None:
        """Make sure that the client used the same bits in every tree."""
        hashes = vole.row_hashes(self._challenge(choices.masked), q)
        hashes ^= self._delta_masks.reshape(128, 1) & np.frombuffer(choices.hashed, "<u8")
        if not hmac.compare_digest(_digest(hashes), choices.digest):
            raise CheatDetected("the client's OT choices are not consistent", tell=self.session.peer)

    def _challenge(self, masked: bytes) -> bytes:
        """Return the key of R, which is a hash of the transcript (Fiat and Shamir, Crypto 1986)."""
        self.transcript.update(masked)
        return self.transcript.digest()[:16]

    def _next_rows(self, piece: slice) -> tuple[np.ndarray, np.ndarray]:
        """Return v (or w) and u, for the words of a piece and for its padding."""
        parts = [part.T for part in self._sums.take(piece.stop - piece.start + PADDING_WORDS)]
        rows = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        return rows[:128], rows[128:]

    # For the parts that build on this one.

    def deltas(self, words: int) -> np.ndarray:
        """Return Δ repeated to fill so many words, because numpy is slow to broadcast a pair."""
        if len(self._deltas) < words:
            self._deltas = np.tile(self.delta, words // 2)
        return self._deltas[:words]

    def estimate(self, total: Estimate, count: int) -> None:
        """Add the cost of so many transfers."""
        words = ceil_div(count, 64)
        messages = ceil_div(words, WORDS_A_MESSAGE)
        total.send(BYTES_A_TRANSFER * 64 * (words + PADDING_WORDS * messages))


def _rows_to_labels(rows: np.ndarray, out: np.ndarray) -> None:
    labels.transpose(rows.copy(), out.reshape(64, -1, 2))


def _digest(hashes: np.ndarray) -> bytes:
    return hashlib.sha256(hashes.tobytes()).digest()


def _cut(data: bytes, count: int, size: int) -> list[bytes]:
    if len(data) != count * size:
        raise PeerError(f"expected {count * size} bytes of OT trees, not {len(data)}")
    return [data[piece] for piece in batches(len(data), size)]

"""A matrix product under RLWE, giving additive shares (Huang, Lu, Hong and Ding, USENIX Security 2022).

One party, the *key holder*, encrypts its operand. The other, the *evaluator*, multiplies it by its own.
Either the client encrypts each batch, or the server encrypts its matrix once and the client keeps it.
Both parties must follow the protocol. rlwe.py has the notation, and packing.py the encoding.

1. The key holder draws s, and sends a public key: a ciphertext (a₀, b₀) of zero, with noise e₀.
2. It packs its vectors into polynomials m_j, and sends their ciphertexts (a_j, b_j), with noise e_j.
3. The evaluator packs its vectors into polynomials p_j, and computes (a, b) = Σ p_j·(a_j, b_j).
4. It adds u·(a₀, b₀) + (e, 0), for a ternary u and an error e, and drops each coefficient of b that holds
   no inner product.
5. From the plaintext of each that is left it subtracts a uniform mask, which is its share.
6. It adds noise that is uniform in [−Δ/4, Δ/4) to each (flooding; Gentry, 2009).
7. It rounds away the low bits of a and b, and sends them.
8. The key holder rounds (b − a·s)/Δ to the nearest integer, which is its share.

**Noise.** After step 5 a coefficient's phase is Δ·(inner product − mask) + v, for v from
Σ p_j·e_j + u·e₀ − e·s. Since t divides q, a plaintext that passes t wraps exactly, and leaves no carry in the
noise. No error is above 21, so |v| ≤ B = 21·(Σ ‖p_j‖₁ + 2N), which the public shape bounds.

**Privacy of the evaluator.** q is chosen so that Δ/2 > 2^κ·rows·B. Then v moves one flooded coefficient by
under 2^−κ/rows in statistical distance, and all of one input's by under 2^−κ. With v gone, b follows from a,
s and the key holder's share, which is uniform; and u·a₀ + e, an RLWE sample, hides the rest of a. Step 7
only discards. **Privacy of the key holder** is that of the encryption: it sends nothing after decrypting.

**Correctness.** Flooding moves the phase by at most Δ/4, rounding a by Δ/8, rounding b by Δ/16, and v by
under Δ/2^κ. That is less than Δ/2 in all, so step 8 never fails.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np

from ...arithmetic import ceil_div
from ...errors import PeerError, UsageError
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..crypto import wide
from ..crypto.polynomials import Matrix
from . import operands, rlwe
from .layout import Layout, ProductCost, ProductShape
from .planner import choose

T = TypeVar("T")

MOST_KEPT_BYTES = 256 << 20
"""Past this, both ends forget the slots that they used longest ago, and set them up again when needed."""


class RlweCiphertexts(Message, frozen=True):
    """Fresh ciphertexts. `batch` is the number of inputs that the sender takes the product to have."""

    batch: int
    seed: bytes
    b: bytes


class RlwePublicKey(RlweCiphertexts, frozen=True):
    """One fresh ciphertext of zero."""


class RlweReply(Message, frozen=True):
    """The products of one block of inputs with one block of rows."""

    batch: int
    a: bytes
    b: bytes


class RlweProduct(Part):
    """Gives the two parties uint64 shares, of shape (batch, rows), of x @ weights.T modulo 2^bits.

    A `slot` names one matrix for the life of the connection. Its keys, and its encrypted or transformed
    weights, are made on first use and kept, so the weights behind a slot must never change. Products run
    one after another, since both ends must use their slots in the same order.
    """

    server_holds_key: bool | None = None
    """Both parties may set this, to fix the direction. None leaves it to the cost."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._kept: dict[tuple[Hashable, Layout], Any] = {}

    def client(self, x: np.ndarray, shape: ProductShape, slot: Hashable) -> Steps[np.ndarray]:
        """Run the client's side, on an integer array with a row for each input."""
        layout = self.layout(shape, len(x))
        x = operands.checked_inputs(x, shape)
        side = self._client_evaluates if layout.server_holds_key else self._client_encrypts
        share = np.empty((len(x), shape.rows), np.uint64)
        with self.party.phase("rlwe-product"):
            yield from side(layout, slot, x, share)
        return share

    def server(
        self, weights: np.ndarray, batch: int, shape: ProductShape, slot: Hashable
    ) -> Steps[np.ndarray]:
        """Run the server's side, on a signed integer matrix and for so many inputs."""
        layout = self.layout(shape, batch)
        side = self._server_encrypts if layout.server_holds_key else self._server_evaluates
        share = np.empty((batch, shape.rows), np.uint64)
        with self.party.phase("rlwe-product"):
            yield from side(layout, slot, weights, share)
        return share

    def estimate(self, shape: ProductShape, batch: int) -> ProductCost | None:
        """Return what a batch costs, or None if the shape has no safe parameters."""
        layout = choose(shape, batch, self.server_holds_key)
        return layout.cost(batch) if layout else None

    # One direction: the client encrypts each batch.

    def _client_encrypts(
        self, layout: Layout, slot: Hashable, x: np.ndarray, share: np.ndarray
    ) -> Steps[None]:
        batch = len(share)
        key = yield from self.once(slot, layout, lambda: self._send_key(layout, batch))
        for inputs in layout.input_blocks(batch):
            yield from self._send_ciphertexts(layout, batch, key, x[inputs])
        for inputs in layout.input_blocks(batch):
            for rows in layout.row_blocks():
                yield from self._receive_reply(layout, batch, key, share[inputs, rows].T)

    def _server_evaluates(
        self, layout: Layout, slot: Hashable, weights: np.ndarray, share: np.ndarray
    ) -> Steps[None]:
        def transform_model() -> Steps[tuple[np.ndarray, list[Matrix]]]:
            matrix = operands.checked_weights(weights, layout.shape)
            public_key = yield from self._receive_key(layout, batch)
            return public_key, [
                operands.plaintexts(layout.packing, matrix[rows]) for rows in layout.row_blocks()
            ]

        batch = len(share)
        public_key, model = yield from self.once(slot, layout, transform_model)
        replies: deque[RlweReply] = deque()
        for inputs in layout.input_blocks(batch):
            ciphertexts = yield from self._receive_ciphertexts(layout, batch, public_key)
            for rows, plaintexts in zip(layout.row_blocks(), model, strict=True):
                a, b = self._evaluate(layout, plaintexts, ciphertexts, share[inputs, rows].T)
                replies.append(RlweReply(batch, a, b))
                # The client reads nothing until it has sent all, so a reply before then could jam the link.
                while replies and inputs.stop == batch:
                    yield from self.send(replies.popleft())

    # The other direction: the server encrypts its matrix, and the client keeps it.

    def _server_encrypts(
        self, layout: Layout, slot: Hashable, weights: np.ndarray, share: np.ndarray
    ) -> Steps[None]:
        def send_model() -> Steps[rlwe.SecretKey]:
            matrix = operands.checked_weights(weights, layout.shape)
            key = yield from self._send_key(layout, batch)
            for rows in layout.row_blocks():
                yield from self._send_ciphertexts(layout, batch, key, matrix[rows])
            return key

        batch = len(share)
        key = yield from self.once(slot, layout, send_model)
        for inputs in layout.input_blocks(batch):
            for rows in layout.row_blocks():
                yield from self._receive_reply(layout, batch, key, share[inputs, rows])

    def _client_evaluates(
        self, layout: Layout, slot: Hashable, x: np.ndarray, share: np.ndarray
    ) -> Steps[None]:
        def receive_model() -> Steps[list[Matrix]]:
            public_key = yield from self._receive_key(layout, batch)
            model = []
            for _ in layout.row_blocks():
                model.append((yield from self._receive_ciphertexts(layout, batch, public_key)))
            return model

        batch = len(share)
        model = yield from self.once(slot, layout, receive_model)
        for inputs in layout.input_blocks(batch):
            plaintexts = operands.plaintexts(layout.packing, x[inputs])
            for rows, ciphertexts in zip(layout.row_blocks(), model, strict=True):
                a, b = self._evaluate(layout, plaintexts, ciphertexts, share[inputs, rows])
                yield from self.send(RlweReply(batch, a, b))

    # The key holder.

    def _send_key(self, layout: Layout, batch: int) -> Steps[rlwe.SecretKey]:
        """Step 1."""
        key = rlwe.SecretKey(layout.parameters, self.party.entropy)
        zero = np.zeros((1, layout.parameters.degree), np.uint64)
        self.party.count("rlwe-encrypt")
        yield from self.send(RlwePublicKey(batch, *key.encrypt(zero, self.party.entropy)))
        return key

    def _send_ciphertexts(
        self, layout: Layout, batch: int, key: rlwe.SecretKey, vectors: np.ndarray
    ) -> Steps[None]:
        """Step 2, for one group of vectors."""
        pieces = layout.packing.key_holder_pieces(vectors)
        for frame in batches(len(pieces), layout.ciphertexts_a_frame):
            messages = layout.packing.key_holder_polynomials(pieces[frame])
            self.party.count("rlwe-encrypt", len(messages))
            yield from self.send(RlweCiphertexts(batch, *key.encrypt(messages, self.party.entropy)))

    def _receive_reply(
        self, layout: Layout, batch: int, key: rlwe.SecretKey, share: np.ndarray
    ) -> Steps[None]:
        """Step 8. Fills in `share`, which has a row for each of the evaluator's vectors."""
        parameters, count = layout.parameters, ceil_div(len(share), layout.packing.per_plaintext)
        reply = yield from self.receive(RlweReply, layout.reply_bytes(count, share.size))
        _check_batch(reply.batch, batch)
        a = wide.from_bytes(reply.a, parameters.a_bits, (count, parameters.degree))
        b = wide.from_bytes(reply.b, parameters.b_bits, share.shape)
        self.party.count("rlwe-decrypt", count)
        share[:] = self.party.opened("share", self.decrypt(layout, key, a, b))

    def decrypt(self, layout: Layout, key: rlwe.SecretKey, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the plaintexts of a reply, whose a and b are given as words."""
        wanted = layout.packing.wanted(*b.shape[1:])
        return key.phases(a, b, layout.packing.stride, wanted, keep=layout.shape.bits)[0]

    # The evaluator.

    def _receive_key(self, layout: Layout, batch: int) -> Steps[np.ndarray]:
        (public_key,) = yield from self._receive_fresh(RlwePublicKey, layout, batch, 1)
        return public_key

    def _receive_ciphertexts(self, layout: Layout, batch: int, public_key: np.ndarray) -> Steps[Matrix]:
        """Return the ciphertexts of one group of vectors, a row each, and the public key below them."""
        pieces = layout.packing.pieces
        ciphertexts = Matrix(pieces + 1, len(public_key), layout.parameters.degree)
        for frame in batches(pieces, layout.ciphertexts_a_frame):
            fresh = yield from self._receive_fresh(RlweCiphertexts, layout, batch, frame.stop - frame.start)
            for row, ciphertext in enumerate(fresh, frame.start):
                ciphertexts.put(row, slice(None), ciphertext)
        ciphertexts.put(pieces, slice(None), public_key)
        return ciphertexts

    def _receive_fresh(
        self, kind: type[RlweCiphertexts], layout: Layout, batch: int, count: int
    ) -> Steps[Iterator[np.ndarray]]:
        message = yield from self.receive(kind, count * layout.ciphertext_bytes)
        _check_batch(message.batch, batch)
        return rlwe.load(layout.parameters, message.seed, message.b, count)

    def _evaluate(
        self, layout: Layout, plaintexts: Matrix, ciphertexts: Matrix, share: np.ndarray
    ) -> tuple[bytes, bytes]:
        """Steps 3 to 7. Fills in `share`, which has a row for each of the evaluator's vectors."""
        stride, wanted = layout.packing.stride, layout.packing.wanted(*share.shape)
        self.party.count("rlwe-multiply", plaintexts.rows * layout.packing.pieces)
        self.party.count("rlwe-rerandomise", plaintexts.rows)
        # 3 and 4. Multiply, re-randomise, and keep the inner products alone.
        products = rlwe.Products(
            layout.parameters, plaintexts, ciphertexts, stride, wanted, self.party.entropy
        )
        # 5. Mask.
        share[:] = self.masks(layout.shape.bits, share.shape)
        products.add_plaintext(-share)
        # 6. Flood.
        self.flood(products)
        # 7. Round.
        return products.rounded()

    def masks(self, bits: int, shape: tuple[int, ...]) -> np.ndarray:
        """Draw the evaluator's shares."""
        return rlwe.uniform(self.party.entropy, bits, *shape)[0]

    def flood(self, products: rlwe.Products) -> None:
        """Drown the noise that depends on the evaluator's operand."""
        products.flood(self.party.entropy)

    # Both.

    def layout(self, shape: ProductShape, batch: int) -> Layout:
        """Return the direction, ring and packing, which both parties work out alike."""
        if layout := choose(shape, batch, self.server_holds_key):
            return layout
        raise UsageError(f"there are no safe lattice parameters for {shape}")

    def once(self, slot: Hashable, layout: Layout, make: Callable[[], Steps[T]]) -> Steps[T]:
        """Return what is kept for a slot, after making it if need be."""
        kept = self._kept.pop((slot, layout), None)
        if kept is None:
            self._make_room(layout.kept_bytes)
            with self.party.phase("keys"):
                kept = yield from make()
        self._kept[slot, layout] = kept
        return kept

    def _make_room(self, size: int) -> None:
        while self._kept and size + sum(layout.kept_bytes for _, layout in self._kept) > MOST_KEPT_BYTES:
            used_longest_ago = next(iter(self._kept))
            del self._kept[used_longest_ago]


def _check_batch(theirs: int, ours: int) -> None:
    if theirs != ours:
        raise PeerError(f"the peer's product is not for the {ours:,} inputs that were due")

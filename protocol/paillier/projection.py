"""Encrypted projection: the server's W·x + offsets for the client's x.

Unpacked (Aina et al., §3.2):

1. The client sends [x_j] for each j.
2. The server forms [(W·x)_i] = Π_j [x_j]^W_ij for each row i, and adds the offsets.

Packed, for a long x and few rows:

1. The client sends ciphertexts that each hold s of its values, in slots w bits apart.
2. For each row, the server raises each ciphertext to the s matching weights, packed in reverse, and
   multiplies the powers together. The plaintext has 2s − 1 slots, and the middle one is (W·x)_i.
3. The other slots hold other sums of weights times inputs, so the server masks every slot before it replies.
4. The client decrypts, and keeps the middle slot. The server keeps that slot's mask, less the offset.
"""

from typing import NamedTuple

import numpy as np

from ...arithmetic import ceil_div
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..crypto.ciphertexts import Ciphertexts, pack, unpack
from ..crypto.entropy import KAPPA
from ..crypto.paillier import Paillier, PaillierBytes
from ..plan.spec import Code, Stage
from ..plan.work import Estimate
from .batching import receive_encrypted, send_encrypted
from .blinding import Blinding
from .held import Encrypted, Held, Masked
from .key_exchange import PaillierKeys

ROWS_PER_MESSAGE = 512
ROW_COST = 24
"""What shifting, masking, decrypting and re-encrypting one packed row costs, in encryptions."""


class Input(Message, frozen=True):
    """The client's encrypted values, one or several to a ciphertext."""

    values: PaillierBytes


class Products(Message, frozen=True):
    """For each row of W, its 2s − 1 masked slots."""

    slots: PaillierBytes


class Packing(NamedTuple):
    """How the input fills its ciphertexts. With one slot in each, it is unpacked."""

    slots: int
    width: int
    ciphertexts: int

    @property
    def product_slots(self) -> int:
        """The number of slots in a product, 2s − 1."""
        return 2 * self.slots - 1

    @property
    def middle(self) -> int:
        """The slot of a product that holds the inner product."""
        return self.slots - 1

    def arranged(self, rows: np.ndarray) -> np.ndarray:
        """Pad each row of terms with zeros, and fold it to the shape (slots, ciphertexts)."""
        padding = self.slots * self.ciphertexts - rows.shape[1]
        return np.pad(rows, ((0, 0), (0, padding))).reshape(len(rows), self.slots, self.ciphertexts)


class Projection(Part):
    """Computes W·x + offsets, encrypted or masked, and packs where that is faster.

    `code` is a plan's `spec.code` and `stage` its `spec.first`. Each row of W·x must span less than
    2^bits over all valid inputs.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.keys, self.blinding = session.part(PaillierKeys), session.part(Blinding)
        self.source = session.peer
        """The party that sends the input, which may be a third party with the public key."""

    def send_input(self, paillier: Paillier, x: np.ndarray, code: Code, stage: Stage) -> Steps[None]:
        """Encrypt x under the client's public key, and send it to the server. This is step 1."""
        packing = self._packing(code, stage)
        (by_slot,) = packing.arranged(code.expand(x).astype(np.int64).reshape(1, -1))
        plaintexts = pack(by_slot.T.ravel().tolist(), packing.slots, packing.width)
        yield from send_encrypted(self.party, self.session.peer, Input, paillier, plaintexts)

    def client(self, x: np.ndarray | None, code: Code, stage: Stage) -> Steps[Held]:
        """Send x, unless it is None because a third party has sent it, and read the reply if it is packed."""
        packing = self._packing(code, stage)
        if x is not None:
            yield from self.send_input(self.keys.holder, x, code, stage)
        if packing.slots == 1:
            return Encrypted(stage.rows, stage.bits)
        middles = []
        for batch in batches(stage.rows, ROWS_PER_MESSAGE):
            middles += yield from self._read_products(batch.stop - batch.start, packing)
        return Masked(middles, stage.bits)

    def server(self, weights: np.ndarray, offsets: np.ndarray, code: Code, stage: Stage) -> Steps[Held]:
        """Receive the input, and multiply it by the weights."""
        packing = self._packing(code, stage)
        if code.low != 0:
            # The client counts its values from `low`.
            offsets = offsets + code.low * weights.sum(axis=1, dtype=np.int64)
        x = yield from receive_encrypted(
            self.party, self.source, Input, self.keys.scheme, packing.ciphertexts
        )
        if packing.slots == 1:
            return Encrypted(stage.rows, stage.bits, weights @ x + offsets)
        masks = []
        for batch in batches(stage.rows, ROWS_PER_MESSAGE):
            middle_masks = yield from self._send_products(weights[batch], x, code, stage)
            masks += (middle_masks - offsets[batch].astype(object)).tolist()
        return Masked(masks, stage.bits)

    def _send_products(self, rows: np.ndarray, x: Ciphertexts, code: Code, stage: Stage) -> Steps[np.ndarray]:
        """Do the packed steps 2 and 3 for some rows of W, and return the masks of their middle slots."""
        packing = self._packing(code, stage)
        # 2. A short exponent for each slot, and packing afterwards, is far cheaper than one long exponent.
        reversed_slots = packing.arranged(rows)[:, ::-1].reshape(-1, packing.ciphertexts)
        products = (reversed_slots @ x).packed(packing.slots, packing.width)
        # 3. A negative slot would borrow from its neighbour, so each mask also makes up for the least sum.
        largest_term = 1 if code.thermometer else code.levels - 1
        least_sums = largest_term * np.minimum(rows, 0).sum(axis=1, dtype=np.int64, keepdims=True)
        masks = self.slot_masks(len(rows), packing.product_slots, stage.bits) - least_sums.astype(object)
        masked = products + pack(masks.ravel().tolist(), packing.product_slots, packing.width)
        yield from self.send(Products(self.keys.scheme.seal(masked)))
        return masks[:, packing.middle]

    def _read_products(self, rows: int, packing: Packing) -> Steps[list[int]]:
        """Do the packed step 4 for so many rows of W."""
        paillier = self.keys.holder
        message = yield from self.receive(Products, rows * paillier.width)
        plaintexts = paillier.decrypt(paillier.load(message.slots, rows))
        slots = self.party.opened("slots", unpack(plaintexts, packing.product_slots, packing.width))
        return slots[packing.middle :: packing.product_slots]

    def slot_masks(self, rows: int, slots: int, bits: int) -> np.ndarray:
        """Draw a mask for every slot of every row."""
        return np.array(self.blinding.masks(rows * slots, bits), object).reshape(rows, slots)

    # The rest chooses the packing, and counts its cost.

    def packs(self, code: Code, stage: Stage) -> bool:
        """Say whether to put several values in each plaintext."""
        return code.terms > ROW_COST * stage.rows

    def _packing(self, code: Code, stage: Stage) -> Packing:
        width = stage.bits + KAPPA + 1
        # A product's 2s − 1 slots must fit in a plaintext.
        room = (self.session.key_bits - 1) // width
        slots = (room + 1) // 2 if self.packs(code, stage) else 1
        # Keeping each thermometer code whole gives the rows of W the most products in common.
        terms_per_input = code.terms // code.inputs
        return Packing(slots, width, terms_per_input * ceil_div(code.inputs, slots))

    def estimate(self, total: Estimate, code: Code, stage: Stage, vectors: int) -> type[Held]:
        """Add the cost of projecting so many vectors, and return the form that the results will have."""
        packing, ciphertext_bytes = self._packing(code, stage), self.blinding.ciphertext_bytes
        self.blinding.estimate_encrypting(total, vectors * packing.ciphertexts)
        total.memory += 2 * vectors * packing.ciphertexts * ciphertext_bytes
        if packing.slots == 1:
            return Encrypted
        total.receive(vectors * stage.rows * ciphertext_bytes, ciphertexts=vectors * stage.rows)
        return Masked


class PackedProjection(Projection):
    """A projection that packs even where that is slower."""

    def packs(self, code: Code, stage: Stage) -> bool:
        return True


class UnpackedProjection(Projection):
    """The paper's projection, with one ciphertext for each value."""

    def packs(self, code: Code, stage: Stage) -> bool:
        return False

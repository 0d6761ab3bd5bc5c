"""Encrypted projection: the server's W·x + offsets for the client's x.

Unpacked (Aina et al., §3.2): the client sends [x_j] for each j and the server forms Π [x_j]^W_ij.

Packed: a plaintext holds s values, w bits apart. Raised to s weights packed in reverse, it holds their
inner product in the middle one of 2s − 1 slots. The other slots hold other sums of weights times
inputs, so the server masks every slot. The client reads the middle one.
"""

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
from .blinding import BATCH, Blinding
from .held import Encrypted, Masked
from .key_exchange import PaillierKeys

ROWS_A_MESSAGE = 512
# What shifting, masking, decrypting and re-encrypting one packed row costs, in encryptions.
ROW_COST = 24


class Input(Message, frozen=True):
    values: PaillierBytes


class Products(Message, frozen=True):
    """For each row of W, its 2s − 1 masked slots."""

    slots: PaillierBytes


class Projection(Part):
    """Gives W·x + offsets, encrypted or masked, and packs where that is faster.

    `code` is a plan's `spec.code` and `stage` its `spec.first`. Each row of W·x must span less than
    2^bits over all valid inputs.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.keys, self.blinding = session.part(PaillierKeys), session.part(Blinding)
        self.source = session.peer
        """Who sends the input. A third party with the public key may."""

    def packs(self, code: Code, stage: Stage) -> bool:
        """Whether to put several values in each plaintext."""
        return code.terms > ROW_COST * stage.rows

    def layout(self, code: Code, stage: Stage) -> tuple[int, int, int]:
        """s, w, and how many ciphertexts the input fills. Term j is in ciphertext j mod that many."""
        width = stage.bits + KAPPA + 1
        slots = ((self.session.key_bits - 1) // width + 1) // 2 if self.packs(code, stage) else 1
        # Whole thermometer codes side by side give the rows of W the most in common.
        unit = code.terms // code.inputs
        return slots, width, unit * ceil_div(code.inputs, slots)

    def send_input(self, paillier: Paillier, x: np.ndarray, code: Code, stage: Stage) -> Steps[None]:
        """Encrypt x under the key holder's public key, and send it to the server."""
        slots, width, count = self.layout(code, stage)
        terms = np.pad(code.expand(x).astype(np.int64), (0, slots * count - code.terms))
        plaintexts = pack(terms.reshape(slots, count).T.ravel().tolist(), slots, width)
        for batch in batches(count, BATCH):
            yield from self.send(Input(paillier.encrypt(plaintexts[batch])))

    def client(self, x: np.ndarray | None, code: Code, stage: Stage) -> Steps[Encrypted | Masked]:
        """Send x, unless it is None because a third party has sent it, and read the reply if it is packed."""
        paillier, (slots, width, _) = self.keys.holder, self.layout(code, stage)
        if x is not None:
            yield from self.send_input(paillier, x, code, stage)
        if slots == 1:
            return Encrypted(stage.rows, stage.bits)
        middles = []
        for batch in batches(stage.rows, ROWS_A_MESSAGE):
            rows = batch.stop - batch.start
            message = yield from self.receive(Products, rows * paillier.width)
            plaintexts = paillier.decrypt(paillier.load(message.slots, rows))
            every_slot = self.party.opened("slots", unpack(plaintexts, 2 * slots - 1, width))
            middles += every_slot[slots - 1 :: 2 * slots - 1]
        return Masked(middles, stage.bits)

    def server(
        self, weights: np.ndarray, offsets: np.ndarray, code: Code, stage: Stage
    ) -> Steps[Encrypted | Masked]:
        """Receive the input, and multiply it by the weights."""
        paillier, (slots, width, count) = self.keys.scheme, self.layout(code, stage)
        if code.low:
            offsets = offsets + code.low * weights.sum(axis=1, dtype=np.int64)
        pieces = []
        for batch in batches(count, BATCH):
            size = batch.stop - batch.start
            message = yield from self.party.receive(self.source, Input, size * paillier.width)
            pieces.append(paillier.load(message.values, size))
        x = Ciphertexts.concatenate(pieces)
        if slots == 1:
            return Encrypted(stage.rows, stage.bits, weights @ x + offsets)

        middle_masks = []
        for batch in batches(stage.rows, ROWS_A_MESSAGE):
            rows = np.pad(weights[batch], ((0, 0), (0, slots * count - code.terms)))
            reversed_slots = rows.reshape(len(rows), slots, count)[:, ::-1].reshape(-1, count)
            products = (reversed_slots @ x).packed(slots, width)
            # No slot is below the sum of the row's negative weights at the largest input.
            largest = 1 if code.thermometer else code.levels - 1
            lifts = -largest * np.minimum(rows, 0).sum(axis=1, dtype=np.int64)
            masks = self.slot_masks(len(rows), 2 * slots - 1, stage.bits) + lifts[:, None].astype(object)
            masked = products + pack(masks.ravel().tolist(), 2 * slots - 1, width)
            yield from self.send(Products(paillier.seal(masked)))
            middle_masks += (masks[:, slots - 1] - offsets[batch].astype(object)).tolist()
        return Masked(middle_masks, stage.bits)

    def slot_masks(self, rows: int, slots: int, bits: int) -> np.ndarray:
        """Draw a mask for every slot of every row."""
        return np.array(self.blinding.masks(rows * slots, bits), object).reshape(rows, slots)

    def estimate(self, total: Estimate, code: Code, stage: Stage, vectors: int) -> bool:
        """Add the cost of projecting so many vectors, and say whether the results will be masked."""
        slots, _, count = self.layout(code, stage)
        self.blinding.estimate_encrypting(total, vectors * count)
        total.memory += 2 * vectors * count * self.blinding.ciphertext_bytes
        if slots > 1:
            total.receive(vectors * stage.rows * self.blinding.ciphertext_bytes, vectors * stage.rows)
        return slots > 1


class PackedProjection(Projection):
    """Packs even where that is slower."""

    def packs(self, code: Code, stage: Stage) -> bool:
        return True


class UnpackedProjection(Projection):
    """The paper's form, with one ciphertext for each value."""

    def packs(self, code: Code, stage: Stage) -> bool:
        return False

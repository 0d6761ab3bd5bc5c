"""Additive blinding: between [x] at the server, and x + r at the client with r at the server.

For |x| < 2^bits, the mask is 2^bits plus a uniform number of bits + 1 + κ bits. The sum is never
negative, never leaves a slot of bits + κ + 2 bits, and is within 2^−κ of independent of x.
"""

from ...arithmetic import ceil_div
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..crypto.ciphertexts import Ciphertexts, pack, unpack
from ..crypto.entropy import KAPPA
from ..crypto.paillier import PaillierBytes
from ..plan.work import Estimate
from .held import Encrypted, Held, Masked
from .key_exchange import PaillierKeys

BATCH = 256
"""Ciphertexts to a message."""
PACKED_BATCH = 4
"""Packed ciphertexts to a message. Each takes long to pack, and the client should not wait for them all."""


class Blinded(Message, frozen=True):
    """[x + r], many to a ciphertext."""

    slots: PaillierBytes


class Reencrypted(Message, frozen=True):
    """[x + r], one to a ciphertext."""

    values: PaillierBytes


class Blinding(Part):
    """Shows the client encrypted values under masks that the server keeps."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.keys = session.part(PaillierKeys)

    def masks(self, count: int, bits: int) -> list[int]:
        """Draw masks for values from 0 to 2^bits − 1."""
        return self.party.entropy.integers(count, bits + KAPPA)

    def server(self, x: Ciphertexts, bits: int) -> Steps[list[int]]:
        """Send [x + r] for values of magnitude below 2^bits, and give each r."""
        paillier, (slots, width) = self.keys.scheme, self._layout(bits)
        masks = [(1 << bits) + r for r in self.masks(len(x), bits + 1)]
        for batch in batches(len(x), PACKED_BATCH * slots):
            blinded = x[batch].packed(slots, width) + pack(masks[batch], slots, width)
            yield from self.send(Blinded(paillier.seal(blinded)))
        return masks

    def client(self, count: int, bits: int) -> Steps[list[int]]:
        """Decrypt, and give each x + r."""
        paillier, (slots, width) = self.keys.holder, self._layout(bits)
        blinded = []
        for batch in batches(count, PACKED_BATCH * slots):
            ciphertexts = ceil_div(batch.stop - batch.start, slots)
            message = yield from self.receive(Blinded, ciphertexts * paillier.width)
            blinded += unpack(paillier.decrypt(paillier.load(message.slots, ciphertexts)), slots, width)
        return self.party.opened("blinded", blinded[:count])

    def masked(self, x: Held) -> Steps[Masked]:
        """Bring the values into masked form, if they are not in it."""
        if isinstance(x, Masked):
            return x
        steps = self.server(x.ciphertexts, x.bits) if x.ciphertexts else self.client(x.count, x.bits)
        return Masked((yield from steps), x.bits)

    def encrypted(self, x: Held) -> Steps[Encrypted]:
        """Bring the values into encrypted form, if they are not in it."""
        if isinstance(x, Encrypted):
            return x
        paillier, count, pieces = self.keys.scheme, len(x.numbers), []
        for numbers in (x.numbers[batch] for batch in batches(count, BATCH)):
            if self.serving:
                message = yield from self.receive(Reencrypted, len(numbers) * paillier.width)
                pieces.append(paillier.load(message.values, len(numbers)) - numbers)
            else:
                yield from self.send(Reencrypted(paillier.encrypt(numbers)))
        return Encrypted(count, x.bits, Ciphertexts.concatenate(pieces) if self.serving else None)

    @property
    def ciphertext_bytes(self) -> int:
        """The size of one Paillier ciphertext."""
        return self.session.key_bits // 4

    def estimate_masking(self, total: Estimate, count: int, bits: int) -> None:
        """Add the cost of sending masked values to the client."""
        packed = ceil_div(count, self._layout(bits)[0])
        total.receive(packed * self.ciphertext_bytes, ciphertexts=count)

    def estimate_encrypting(self, total: Estimate, count: int) -> None:
        """Add the cost of fresh ciphertexts from the client."""
        total.send(count * self.ciphertext_bytes, ciphertexts=count)

    def _layout(self, bits: int) -> tuple[int, int]:
        """How many slots a plaintext holds, and their width."""
        width = bits + KAPPA + 2
        return (self.session.key_bits - 1) // width, width

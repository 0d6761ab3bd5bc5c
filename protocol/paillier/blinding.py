"""Additive blinding: between [x] at the server, and x + r at the client with r at the server.

For |x| < 2^bits, the mask is 2^bits plus a uniform number of bits + 1 + κ bits. The sum is never
negative, never leaves a slot of bits + κ + 2 bits, and is within 2^−κ of independent of x.
"""

from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..crypto.ciphertexts import Ciphertexts, pack, unpack
from ..crypto.entropy import KAPPA
from ..crypto.paillier import PaillierBytes
from ..selection.scores import Encrypted, Masked
from .key_exchange import PaillierKeys

BATCH = 256


class Blinded(Message, frozen=True):
    """[x + r], many to a ciphertext."""

    slots: PaillierBytes


class Reencrypted(Message, frozen=True):
    """[x + r], one to a ciphertext."""

    values: PaillierBytes


class Blinding(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.keys = session.part(PaillierKeys)

    def masks(self, count: int, bits: int) -> list[int]:
        """For values in [0, 2^bits)."""
        return self.party.entropy.integers(count, bits + KAPPA)

    def server(self, x: Ciphertexts, bits: int) -> Steps[list[int]]:
        paillier, (slots, width) = self.keys.scheme, self._layout(bits)
        masks = [(1 << bits) + r for r in self.masks(len(x), bits + 1)]
        for batch in batches(len(x), 4 * slots):
            blinded = x[batch].packed(slots, width) + pack(masks[batch], slots, width)
            yield from self.send(Blinded(paillier.seal(blinded)))
        return masks

    def client(self, count: int, bits: int) -> Steps[list[int]]:
        paillier, (slots, width) = self.keys.holder, self._layout(bits)
        blinded = []
        for batch in batches(count, 4 * slots):
            ciphertexts = -(-(batch.stop - batch.start) // slots)
            message = yield from self.receive(Blinded, ciphertexts * paillier.width)
            blinded += unpack(paillier.decrypt(paillier.load(message.slots, ciphertexts)), slots, width)
        return self.party.opened("blinded", blinded[:count])

    def masked(self, x: Encrypted | Masked) -> Steps[Masked]:
        if isinstance(x, Masked):
            return x
        steps = self.server(x.ciphertexts, x.bits) if x.ciphertexts else self.client(x.count, x.bits)
        return Masked((yield from steps), x.bits)

    def encrypted(self, x: Encrypted | Masked) -> Steps[Encrypted]:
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

    def _layout(self, bits: int) -> tuple[int, int]:
        width = bits + KAPPA + 2
        return self.keys.scheme.plaintext_bits // width, width

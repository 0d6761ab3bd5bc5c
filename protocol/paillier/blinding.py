"""Additive blinding, which turns [x] at the server into x + r at the client and r at the server.

For |x| < 2^bits:

1. The server draws the mask r, which is 2^bits plus a uniform number of bits + 1 + κ bits.
2. It sends [x + r], re-randomised. The sum is never negative and has at most bits + κ + 2 bits, so many
   sums are packed into one ciphertext.
3. The client decrypts x + r, which is within 2^−κ of independent of x.

To go back, the client sends a fresh [x + r], and the server subtracts r.
"""

from ...arithmetic import ceil_div
from ...errors import UsageError
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..crypto.ciphertexts import Ciphertexts, pack, unpack
from ..crypto.entropy import KAPPA
from ..crypto.paillier import PaillierBytes
from ..plan.work import Estimate
from .batching import receive_encrypted, send_encrypted
from .held import Encrypted, Held, Masked
from .key_exchange import PaillierKeys

PACKED_BATCH = 4
"""The most packed ciphertexts in one message. Packing is slow, and the client should not wait for all."""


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
        """Send [x + r] for values of magnitude below 2^bits, and return each r."""
        # 1. Adding 2^bits makes x a number of bits + 1 bits that is not negative.
        r = [2**bits + mask for mask in self.masks(len(x), bits + 1)]
        # 2. Sealing re-randomises.
        slots, width = self._slots_and_width(bits)
        for batch in batches(len(x), PACKED_BATCH * slots):
            blinded = x[batch].packed(slots, width) + pack(r[batch], slots, width)
            yield from self.send(Blinded(self.keys.scheme.seal(blinded)))
        return r

    def client(self, count: int, bits: int) -> Steps[list[int]]:
        """Decrypt what the server sends, and return each x + r."""
        paillier, blinded = self.keys.holder, []
        slots, width = self._slots_and_width(bits)
        # 3. The last ciphertext may have empty slots.
        for batch in batches(count, PACKED_BATCH * slots):
            ciphertexts = ceil_div(batch.stop - batch.start, slots)
            message = yield from self.receive(Blinded, ciphertexts * paillier.width)
            blinded += unpack(paillier.decrypt(paillier.load(message.slots, ciphertexts)), slots, width)
        return self.party.opened("blinded", blinded[:count])

    def masked(self, x: Held) -> Steps[Masked]:
        """Bring the values into masked form, if they are not in it. Both parties call this."""
        if isinstance(x, Masked):
            return x
        if x.ciphertexts is None:
            return Masked((yield from self.client(x.count, x.bits)), x.bits)
        return Masked((yield from self.server(x.ciphertexts, x.bits)), x.bits)

    def encrypted(self, x: Held) -> Steps[Encrypted]:
        """Bring the values into encrypted form, if they are not in it. Both parties call this."""
        if isinstance(x, Encrypted):
            return x
        paillier, peer, count = self.keys.scheme, self.session.peer, len(x.numbers)
        if not self.serving:
            yield from send_encrypted(self.party, peer, Reencrypted, paillier, x.numbers)
            return Encrypted(count, x.bits)
        blinded = yield from receive_encrypted(self.party, peer, Reencrypted, paillier, count)
        return Encrypted(count, x.bits, blinded - x.numbers)

    @property
    def ciphertext_bytes(self) -> int:
        """The size of one Paillier ciphertext."""
        return 2 * self.session.key_bits // 8

    def estimate_masking(self, total: Estimate, count: int, bits: int) -> None:
        """Add the cost of sending masked values to the client."""
        slots, _ = self._slots_and_width(bits)
        total.receive(ceil_div(count, slots) * self.ciphertext_bytes, ciphertexts=count)

    def estimate_encrypting(self, total: Estimate, count: int) -> None:
        """Add the cost of fresh ciphertexts from the client."""
        total.send(count * self.ciphertext_bytes, ciphertexts=count)

    def _slots_and_width(self, bits: int) -> tuple[int, int]:
        """Return how many masked values a plaintext holds, and the bits that each takes."""
        width, key_bits = bits + KAPPA + 2, self.session.key_bits
        if width >= key_bits:
            raise UsageError(f"masked values of {bits} bits do not fit under a {key_bits}-bit key")
        return (key_bits - 1) // width, width

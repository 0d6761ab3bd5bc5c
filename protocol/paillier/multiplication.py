"""Blinded multiplication of two encrypted values (Erkin et al., PETS 2009).

1. The server blinds [a] and [b], so that the client gets a + r and b + s.
2. The client returns [(a + r)·(b + s)].
3. The server subtracts s·[a] + r·[b] + r·s, which leaves [a·b].
"""

from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session
from ..crypto.ciphertexts import Ciphertexts
from ..crypto.paillier import PaillierBytes
from ..plan.work import Estimate
from .batching import receive_encrypted, send_encrypted
from .blinding import Blinding


class BlindedProducts(Message, frozen=True):
    """[(a + r)·(b + s)] for each pair."""

    products: PaillierBytes


class Multiplication(Part):
    """Gives the server [a·b] for factors of magnitude below 2^bits, in two flights however many there are."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.blinding = session.part(Blinding)

    def client(self, count: int, bits: int) -> Steps[None]:
        """Help the server with `count` products."""
        paillier = self.blinding.keys.scheme
        # 1. Every a + r comes before every b + s.
        blinded = yield from self.blinding.client(2 * count, bits)
        # 2. It multiplies them in the clear.
        products = [a * b for a, b in zip(blinded[:count], blinded[count:], strict=True)]
        yield from send_encrypted(self.party, self.session.peer, BlindedProducts, paillier, products)

    def server(self, a: Ciphertexts, b: Ciphertexts, bits: int) -> Steps[Ciphertexts]:
        """Return [a·b] for each pair."""
        paillier, count = self.blinding.keys.scheme, len(a)
        # 1. It blinds both factors at once.
        masks = yield from self.blinding.server(Ciphertexts.concatenate([a, b]), bits)
        r, s = masks[:count], masks[count:]
        # 2 and 3. It takes the masks out of the client's products.
        products = yield from receive_encrypted(
            self.party, self.session.peer, BlindedProducts, paillier, count
        )
        r_times_s = [x * y for x, y in zip(r, s, strict=True)]
        return products - (a * s + b * r + r_times_s)

    def estimate(self, total: Estimate, count: int, bits: int) -> None:
        """Add the cost of `count` products."""
        self.blinding.estimate_masking(total, 2 * count, bits)
        self.blinding.estimate_encrypting(total, count)

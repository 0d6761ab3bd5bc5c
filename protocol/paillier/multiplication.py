"""Blinded multiplication of two encrypted values (Erkin et al., PETS 2009).

The client is shown a + r and b + s. It returns [(a + r)·(b + s)], from which the server removes
s·a + r·b + r·s.
"""

from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..crypto.ciphertexts import Ciphertexts
from ..crypto.paillier import PaillierBytes
from ..plan.work import Estimate
from .blinding import BATCH, Blinding


class BlindedProducts(Message, frozen=True):
    products: PaillierBytes


class Multiplication(Part):
    """Gives the server [a·b] for factors of magnitude below 2^bits, in two flights however many there are."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.blinding = session.part(Blinding)

    def client(self, count: int, bits: int) -> Steps[None]:
        """Multiply the blinded factors."""
        blinded = yield from self.blinding.client(2 * count, bits)
        products = [a * b for a, b in zip(blinded[:count], blinded[count:], strict=True)]
        for batch in batches(count, BATCH):
            yield from self.send(BlindedProducts(self.blinding.keys.scheme.encrypt(products[batch])))

    def server(self, a: Ciphertexts, b: Ciphertexts, bits: int) -> Steps[Ciphertexts]:
        """Blind the factors, and take the masks out of their product."""
        paillier = self.blinding.keys.scheme
        masks = yield from self.blinding.server(Ciphertexts.concatenate([a, b]), bits)
        r, s, pieces = masks[: len(a)], masks[len(a) :], []
        for batch in batches(len(a), BATCH):
            message = yield from self.receive(BlindedProducts, len(r[batch]) * paillier.width)
            pieces.append(paillier.load(message.products, len(r[batch])))
        return Ciphertexts.concatenate(pieces) - (a * s + b * r + [x * y for x, y in zip(r, s, strict=True)])

    def estimate(self, total: Estimate, count: int, bits: int) -> None:
        """Add the cost of `count` products."""
        self.blinding.estimate_masking(total, 2 * count, bits)
        self.blinding.estimate_encrypting(total, count)

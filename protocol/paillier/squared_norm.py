"""Blinded squared norm (Erkin et al., PETS 2009; Aina et al., §3.2).

The client has seen only Ω_j + r_j. It returns [Σ (Ω_j + r_j)²], from which the server removes
2·Σ r_j·Ω_j + Σ r_j².
"""

from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session
from ..crypto.ciphertexts import Ciphertexts
from ..crypto.paillier import PaillierBytes
from .key_exchange import PaillierKeys


class SumOfSquares(Message, frozen=True):
    total: PaillierBytes


class SquaredNorm(Part):
    """Gives the server [‖Ω‖²], once `Blinding` has shown the client each Ω_j + r_j."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.keys = session.part(PaillierKeys)

    def client(self, blinded: list[int]) -> Steps[None]:
        """Send the encrypted sum of the blinded values' squares."""
        yield from self.send(SumOfSquares(self.keys.scheme.encrypt([sum(s * s for s in blinded)])))

    def server(self, omega: Ciphertexts, masks: list[int]) -> Steps[Ciphertexts]:
        """Take the masks out of the client's sum."""
        paillier = self.keys.scheme
        message = yield from self.receive(SumOfSquares, paillier.width)
        cross_terms = (omega * [2 * r for r in masks]).sum()
        return paillier.load(message.total, 1) - cross_terms - sum(r * r for r in masks)

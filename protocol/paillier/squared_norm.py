"""Blinded squared norm (Erkin et al., PETS 2009; Aina et al., §3.2).

1. The server blinds each [Ω_j], so that the client gets Ω_j + r_j. `Blinding` does this beforehand.
2. The client returns [Σ (Ω_j + r_j)²].
3. The server subtracts Σ 2·r_j·[Ω_j] + Σ r_j², which leaves [‖Ω‖²].
"""

from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session
from ..crypto.ciphertexts import Ciphertexts
from ..crypto.paillier import PaillierBytes
from .key_exchange import PaillierKeys


class SumOfSquares(Message, frozen=True):
    """[Σ (Ω_j + r_j)²]."""

    total: PaillierBytes


class SquaredNorm(Part):
    """Gives the server [‖Ω‖²], once `Blinding` has shown the client each Ω_j + r_j."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.keys = session.part(PaillierKeys)

    def client(self, blinded: list[int]) -> Steps[None]:
        """Send the encrypted sum of the blinded values' squares. This is step 2."""
        yield from self.send(SumOfSquares(self.keys.scheme.encrypt([sum(s * s for s in blinded)])))

    def server(self, omega: Ciphertexts, masks: list[int]) -> Steps[Ciphertexts]:
        """Take the masks out of the client's sum. This is step 3."""
        paillier = self.keys.scheme
        message = yield from self.receive(SumOfSquares, paillier.width)
        cross_terms = (omega * [2 * r for r in masks]).sum()
        return paillier.load(message.total, 1) - cross_terms - sum(r * r for r in masks)

"""From Paillier to additive shares (Sadeghi, Schneider and Wehrenberg, ICISC 2009).

The client decrypts x + r and the server keeps r. That sum never wraps, so modulo any power of two,
x + r and −r are shares of x.
"""

import numpy as np

from ..core.party import Steps
from ..core.session import Part, Session
from ..selection.scores import Encrypted, Masked, Shares
from .blinding import Blinding


class Conversion(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.blinding = session.part(Blinding)

    def shares(self, x: Encrypted | Masked) -> Steps[Shares]:
        masked = yield from self.blinding.masked(x)
        sign = -1 if self.serving else 1
        return Shares(np.array([sign * n % (1 << x.bits) for n in masked.numbers], np.uint64), x.bits)

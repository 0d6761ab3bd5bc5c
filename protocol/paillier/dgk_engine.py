"""Selection on Paillier ciphertexts, which the server holds, with DGK comparisons."""

import numpy as np

from ...errors import UsageError
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Session
from ..crypto.ciphertexts import Ciphertexts
from ..crypto.paillier import PaillierBytes
from ..plan.spec import MAX_BITS, MAX_CLASSES, class_bits
from ..selection.engine import Known, Numbers, SelectionEngine, checked
from ..selection.scores import Encrypted, Masked, Scores, Shares
from .blinding import Blinding
from .comparison import Comparison
from .key_exchange import PaillierKeys

# A comparison sees only a difference. What sees a whole key must allow for ‖Ω‖² and the class.
KEY_BITS = MAX_BITS + 1 + class_bits(MAX_CLASSES)


class Revealed(Message, frozen=True):
    """Masked above the bits that the client may learn."""

    values: PaillierBytes


class DgkEngine(SelectionEngine):
    keeps_norm = True

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.keys, self.blinding = session.part(PaillierKeys), session.part(Blinding)
        self.comparison = session.part(Comparison)

    def load(self, scores: Scores) -> Steps[Numbers]:
        if isinstance(scores, Shares):
            raise UsageError("shares modulo a power of two need the garbled engine")
        encrypted: Encrypted = yield from self.blinding.encrypted(scores)
        return _numbers(encrypted.ciphertexts, encrypted.count, encrypted.bits)

    def from_client(self, values: Known, count: int, bits: int) -> Steps[Numbers]:
        return self.load(Masked([0] * count if self.serving else checked(values, count, bits).tolist(), bits))

    def from_server(self, values: Known, count: int, bits: int) -> Numbers:
        return _numbers(
            self.keys.scheme.plain(checked(values, count, bits)) if self.serving else None, count, bits
        )

    def less(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        if not self.serving:
            yield from self.comparison.client(len(a), a.bits)
            return _numbers(None, len(a), 1)
        outcome = yield from self.comparison.server(self._ciphertexts(a) - self._ciphertexts(b), a.bits)
        return _numbers(1 - outcome.bit, len(a), 1)

    def order(self, a: Numbers, b: Numbers) -> Steps[tuple[Numbers, Numbers]]:
        if not self.serving:
            yield from self.comparison.client(len(a), a.bits, product=True)
            return a, b
        x, y = self._ciphertexts(a), self._ciphertexts(b)
        excess = (yield from self.comparison.server(x - y, a.bits, product=True)).bit_times_x
        return _numbers(x - excess, len(a), a.bits), _numbers(y + excess, len(a), a.bits)

    def add(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        yield from ()
        return _numbers(
            self._ciphertexts(a) + self._ciphertexts(b) if self.serving else None, len(a), a.bits + 1
        )

    def flip(self, bits: Numbers) -> Numbers:
        return _numbers(1 - self._ciphertexts(bits) if self.serving else None, len(bits), 1)

    def join(self, high: Numbers, low: Numbers) -> Numbers:
        joined = self._ciphertexts(high) * (1 << low.bits) + self._ciphertexts(low) if self.serving else None
        return _numbers(joined, len(low), high.bits + low.bits)

    def low(self, x: Numbers, bits: int) -> Steps[Numbers]:
        """Bit i of x is bit `bits` of x·2^(bits − i), so one batch of comparisons finds them all."""
        size = max(x.bits, KEY_BITS) + bits
        if not self.serving:
            yield from self.comparison.client(len(x) * bits, bits, bits=size)
            return _numbers(None, len(x), bits)
        shifted = self._ciphertexts(x[np.arange(len(x)).repeat(bits)]) * (
            [1 << (bits - i) for i in range(bits)] * len(x)
        )
        outcome = yield from self.comparison.server(shifted, bits, bits=size)
        return _numbers(outcome.bit.packed(bits, 1), len(x), bits)

    def reveal(self, x: Numbers, bits: int | None = None) -> Steps[list[int]]:
        paillier, bits = self.keys.scheme, bits or x.bits
        if self.serving:
            masks = [r << bits for r in self.blinding.masks(len(x), max(x.bits, KEY_BITS) - bits)]
            yield from self.send(Revealed(paillier.seal(self._ciphertexts(x) + masks)))
            return []
        message = yield from self.receive(Revealed, len(x) * paillier.width)
        opened = self.party.opened(
            "revealed", self.keys.holder.decrypt(paillier.load(message.values, len(x)))
        )
        return [value % (1 << bits) for value in opened]

    def _ciphertexts(self, x: Numbers) -> Ciphertexts:
        return Ciphertexts(self.keys.scheme, x.lanes.tolist())


def _numbers(ciphertexts: Ciphertexts | None, count: int, bits: int) -> Numbers:
    """The client's lanes are blank: it only follows the shapes."""
    return Numbers(np.fromiter(ciphertexts.residues, object) if ciphertexts else np.zeros(count, bool), bits)

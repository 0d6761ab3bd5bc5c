"""Selection on Paillier ciphertexts, which the server holds, with DGK comparisons."""

import numpy as np

from ...arithmetic import ceil_div
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Session, batches
from ..crypto.ciphertexts import Ciphertexts
from ..crypto.paillier import PaillierBytes
from ..plan.node import MAX_BITS, MAX_ROWS, Width, index_bits
from ..plan.work import Estimate, Work
from ..selection.engine import Known, Numbers, SelectionEngine, checked
from .blinding import BATCH, Blinding
from .comparison import Comparison
from .held import Encrypted, Masked
from .key_exchange import PaillierKeys
from .multiplication import Multiplication

KEY_BITS = MAX_BITS + 1 + index_bits(MAX_ROWS)
"""The paper's distances all exceed their width by ‖Ω‖². A comparison sees only their difference, but a
mask on a whole key must allow for that term, and for the position or class below it."""


class Revealed(Message, frozen=True):
    """Masked above the bits that the client may learn."""

    values: PaillierBytes


class DgkEngine(SelectionEngine):
    """The paper's selection engine. The client's `Numbers` are blank: it only follows their shapes."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.keys, self.blinding = session.part(PaillierKeys), session.part(Blinding)
        self.comparison, self.multiplication = session.part(Comparison), session.part(Multiplication)

    def numbers(self, x: Encrypted) -> Numbers:
        """Take over values that are encrypted already."""
        lanes = np.fromiter(x.ciphertexts.residues, object) if x.ciphertexts else np.zeros(x.count, bool)
        return Numbers(lanes, x.bits)

    def encrypted(self, x: Numbers) -> Encrypted:
        """The inverse of `numbers`."""
        return Encrypted(len(x), x.bits, self._ciphertexts(x) if self.serving else None)

    def from_client(self, values: Known, count: int, bits: int) -> Steps[Numbers]:
        unmasked = Masked([0] * count if self.serving else checked(values, count, bits).tolist(), bits)
        return self.numbers((yield from self.blinding.encrypted(unmasked)))

    def from_server(self, values: Known, count: int, bits: int) -> Numbers:
        ciphertexts = self.keys.scheme.plain(checked(values, count, bits)) if self.serving else None
        return self.numbers(Encrypted(count, bits, ciphertexts))

    def combine(self, bits: int, *terms: tuple[int, Numbers], plus: int = 0) -> Numbers:
        """Give `plus` and the sum of each factor times its vector, of magnitude below 2^bits."""
        total = None
        for factor, x in terms if self.serving else ():
            term = self._ciphertexts(x)
            term = term if factor == 1 else -term if factor == -1 else term * factor
            total = term if total is None else total + term
        return self.numbers(Encrypted(len(terms[0][1]), bits, total + plus if total and plus else total))

    def multiply(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        """Give the products. The factors may be negative."""
        bits, products = max(a.bits, b.bits), None
        if self.serving:
            products = yield from self.multiplication.server(self._ciphertexts(a), self._ciphertexts(b), bits)
        else:
            yield from self.multiplication.client(len(a), bits)
        return self.numbers(Encrypted(len(a), a.bits + b.bits, products))

    def less(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        at_least, _ = yield from self._compare(self.combine(a.bits, (1, a), (-1, b)), a.bits)
        return self.flip(at_least)

    def order(self, a: Numbers, b: Numbers) -> Steps[tuple[Numbers, Numbers]]:
        _, excess = yield from self._compare(self.combine(a.bits, (1, a), (-1, b)), a.bits, product=True)
        return self.combine(a.bits, (1, a), (-1, excess)), self.combine(a.bits, (1, b), (1, excess))

    def add(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        yield from ()
        return self.combine(a.bits + 1, (1, a), (1, b))

    def flip(self, x: Numbers) -> Numbers:
        return self.combine(x.bits, (-1, x), plus=(1 << x.bits) - 1)

    def join(self, high: Numbers, low: Numbers) -> Numbers:
        return self.combine(high.bits + low.bits, (1 << low.bits, high), (1, low))

    def rebased(self, x: Numbers, source: Width, target: Width) -> Numbers:
        if source == target:
            return x
        return self.combine(target.bits, (1, x), plus=source.base - target.base)

    def low(self, x: Numbers, bits: int) -> Steps[Numbers]:
        """Bit i of x is bit `bits` of x·2^(bits − i), so one batch of comparisons finds them all."""
        size = max(x.bits, KEY_BITS) + bits
        shifted = Numbers.concatenate(*(self.combine(size, (1 << bits - i, x)) for i in range(bits)))
        found, _ = yield from self._compare(shifted, bits)
        return self.combine(bits, *((1 << i, found[i * len(x) : (i + 1) * len(x)]) for i in range(bits)))

    def reveal(self, x: Numbers, bits: int | None = None) -> Steps[list[int]]:
        paillier, bits, opened = self.keys.scheme, bits or x.bits, []
        for part in (x[batch] for batch in batches(len(x), BATCH)):
            if self.serving:
                masks = [r << bits for r in self.blinding.masks(len(part), max(x.bits, KEY_BITS) - bits)]
                yield from self.send(Revealed(paillier.seal(self._ciphertexts(part) + masks)))
            else:
                message = yield from self.receive(Revealed, len(part) * paillier.width)
                values = self.keys.holder.decrypt(paillier.load(message.values, len(part)))
                opened += self.party.opened("revealed", values)
        return [value % (1 << bits) for value in opened]

    def estimate(self, total: Estimate, work: Work, bits: int) -> None:
        """Add the cost of an operation whose factors, if it multiplies, have `bits` bits."""
        for count, width, moved_bits, levels, _ in work.comparisons:
            for _ in range(levels):
                self.comparison.estimate(total, ceil_div(count, levels), width, product=bool(moved_bits))
            total.memory = max(total.memory, ceil_div(count, levels) * width * self.session.key_bits // 4)
        if work.products:
            self.multiplication.estimate(total, work.products, bits)

    def _compare(self, x: Numbers, l: int, *, product: bool = False) -> Steps[tuple[Numbers, Numbers]]:
        """Whether each x ≥ 0, and that bit times x if asked. With x.bits above l, bit l of x instead."""
        bit = bit_times_x = None
        if self.serving:
            steps = self.comparison.server(self._ciphertexts(x), l, bits=x.bits, product=product)
            bit, bit_times_x = yield from steps
        else:
            yield from self.comparison.client(len(x), l, bits=x.bits, product=product)
        return self.numbers(Encrypted(len(x), 1, bit)), self.numbers(Encrypted(len(x), l, bit_times_x))

    def _ciphertexts(self, x: Numbers) -> Ciphertexts:
        return Ciphertexts(self.keys.scheme, x.lanes.tolist())

"""Selection on Paillier ciphertexts, which the server holds, with DGK comparisons."""

import operator
from functools import reduce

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
from .batching import BATCH
from .blinding import Blinding
from .comparison import Comparison
from .held import Encrypted, Masked
from .key_exchange import PaillierKeys
from .multiplication import Multiplication

MAX_SORT_KEY_BITS = MAX_BITS + 1 + index_bits(MAX_ROWS)
"""The paper's distances all exceed their width by ‖Ω‖². A comparison sees only their difference, but a
mask on a whole sort key must allow for that term, and for the position or class below it."""

Multiple = tuple[int, Numbers]
"""A public factor, and the vector that it multiplies."""


class Revealed(Message, frozen=True):
    """The answer, masked above the bits that the client may learn."""

    values: PaillierBytes


class DgkEngine(SelectionEngine):
    """The paper's selection engine. The client's `Numbers` are blank: it only follows their shapes."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.keys, self.blinding = session.part(PaillierKeys), session.part(Blinding)
        self.comparison, self.multiplication = session.part(Comparison), session.part(Multiplication)

    def numbers(self, x: Encrypted) -> Numbers:
        """Take over values that are encrypted already."""
        if x.ciphertexts is None:
            return Numbers(np.zeros(x.count, bool), x.bits)
        return Numbers(np.fromiter(x.ciphertexts.residues, object), x.bits)

    def encrypted(self, x: Numbers) -> Encrypted:
        """Undo `numbers`."""
        return Encrypted(len(x), x.bits, self._ciphertexts(x) if self.serving else None)

    def from_client(self, values: Known, count: int, bits: int) -> Steps[Numbers]:
        # The client's own values are masked with zeros.
        own = [0] * count if self.serving else checked(values, count, bits).tolist()
        return self.numbers((yield from self.blinding.encrypted(Masked(own, bits))))

    def from_server(self, values: Known, count: int, bits: int) -> Numbers:
        ciphertexts = self.keys.scheme.plain(checked(values, count, bits)) if self.serving else None
        return self.numbers(Encrypted(count, bits, ciphertexts))

    def combine(self, bits: int, *multiples: Multiple, plus: int = 0) -> Numbers:
        """Return `plus` and the sum of each factor times its vector, whose magnitude is below 2^bits."""
        _, first_vector = multiples[0]
        total = None
        if self.serving:
            total = reduce(operator.add, (self._times(factor, x) for factor, x in multiples))
            if plus != 0:
                total += plus
        return self.numbers(Encrypted(len(first_vector), bits, total))

    def multiply(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        """Return the product of each pair. The factors may be negative."""
        bits, products = max(a.bits, b.bits), None
        if self.serving:
            products = yield from self.multiplication.server(self._ciphertexts(a), self._ciphertexts(b), bits)
        else:
            yield from self.multiplication.client(len(a), bits)
        return self.numbers(Encrypted(len(a), a.bits + b.bits, products))

    def less(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        difference = self.combine(a.bits, (1, a), (-1, b))
        at_least, _ = yield from self._compare(difference, a.bits)
        return self.flip(at_least)

    def order(self, a: Numbers, b: Numbers) -> Steps[tuple[Numbers, Numbers]]:
        difference = self.combine(a.bits, (1, a), (-1, b))
        # The excess is a − b where a ≥ b, and otherwise 0.
        _, excess = yield from self._compare(difference, a.bits, product=True)
        lesser = self.combine(a.bits, (1, a), (-1, excess))
        greater = self.combine(a.bits, (1, b), (1, excess))
        return lesser, greater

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
        # Bit i of x is bit `bits` of x·2^(bits − i), so one batch of comparisons finds them all.
        shifted_bits = max(x.bits, MAX_SORT_KEY_BITS) + bits
        shifted = [self.combine(shifted_bits, (2 ** (bits - i), x)) for i in range(bits)]
        found, _ = yield from self._compare(Numbers.concatenate(*shifted), bits)
        by_position = [found[run] for run in batches(len(found), len(x))]
        return self.combine(bits, *((2**i, bit) for i, bit in enumerate(by_position)))

    def reveal(self, x: Numbers, bits: int | None = None) -> Steps[list[int]]:
        if bits is None:
            bits = x.bits
        opened = []
        for batch in batches(len(x), BATCH):
            if self.serving:
                yield from self._send_low_bits(x[batch], bits)
            else:
                opened += yield from self._decrypt_revealed(len(x[batch]))
        return [value % 2**bits for value in opened]

    def _send_low_bits(self, x: Numbers, bits: int) -> Steps[None]:
        hidden_bits = max(x.bits, MAX_SORT_KEY_BITS) - bits
        masks = [mask << bits for mask in self.blinding.masks(len(x), hidden_bits)]
        yield from self.send(Revealed(self.keys.scheme.seal(self._ciphertexts(x) + masks)))

    def _decrypt_revealed(self, count: int) -> Steps[list[int]]:
        paillier = self.keys.holder
        message = yield from self.receive(Revealed, count * paillier.width)
        return self.party.opened("revealed", paillier.decrypt(paillier.load(message.values, count)))

    def estimate(self, total: Estimate, work: Work, bits: int) -> None:
        """Add the cost of an operation whose factors, if it multiplies, have `bits` bits."""
        for group in work.comparisons:
            pairs_per_level = ceil_div(group.pairs, group.levels)
            for _ in range(group.levels):
                self.comparison.estimate(total, pairs_per_level, group.bits, product=group.moved_bits > 0)
            total.memory = max(total.memory, pairs_per_level * group.bits * self.blinding.ciphertext_bytes)
        if work.products:
            self.multiplication.estimate(total, work.products, bits)

    def _compare(self, x: Numbers, l: int, *, product: bool = False) -> Steps[tuple[Numbers, Numbers]]:
        """Run this party's side of `Comparison`, and return its outcome as `Numbers`."""
        bit = bit_times_x = None
        if self.serving:
            steps = self.comparison.server(self._ciphertexts(x), l, x_bits=x.bits, product=product)
            bit, bit_times_x = yield from steps
        else:
            yield from self.comparison.client(len(x), l, x_bits=x.bits, product=product)
        return self.numbers(Encrypted(len(x), 1, bit)), self.numbers(Encrypted(len(x), l, bit_times_x))

    def _times(self, factor: int, x: Numbers) -> Ciphertexts:
        if factor == 1:
            return self._ciphertexts(x)
        if factor == -1:
            return -self._ciphertexts(x)
        return self._ciphertexts(x) * factor

    def _ciphertexts(self, x: Numbers) -> Ciphertexts:
        return Ciphertexts(self.keys.scheme, x.lanes.tolist())

"""DGK comparison of Paillier-encrypted values (Erkin et al., PETS 2009; Veugen, WIFS 2012).

The server has [x] with |x| < 2^l, and wants [x ≥ 0]. That is bit l of z = 2^l + x.

1. The server sends [d] = [z + r] for a random r. The client decrypts d.
2. The client sends ⟨β_i⟩, the bits of β = d mod 2^l. The server has α = r mod 2^l.
3. The server draws a direction s = ±1, and forms l + 1 terms, which it blinds, shuffles and sends:

       for each bit i:  ⟨s + α_i − β_i + 3·Σ_{j>i} α_j ⊕ β_j⟩
       for equality:    ⟨(1 − s)/2 + Σ_j α_j ⊕ β_j⟩

   A bit's term is zero only at the highest bit where α and β differ, and only if β_i − α_i = s there.
   The last term is zero only if α = β and s = 1. So one term is zero exactly when (β < α) ⊕ (s = 1).
4. The client finds e = "one term is zero", which s makes uniform, and returns [c] for c = d_l ⊕ e.
5. As z = d − r, its bit l is d_l ⊕ r_l ⊕ (β < α). So [x ≥ 0] = [c] ⊕ r_l ⊕ (s = 1).

If the client also returns [c·d] in step 4, the server gets [(x ≥ 0)·x] with no further round.
"""

from typing import NamedTuple

import numpy as np

from ...errors import UsageError
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..crypto.ciphertexts import Ciphertexts
from ..crypto.dgk import DgkBytes, U
from ..crypto.paillier import PaillierBytes
from ..plan.work import Estimate
from .batching import BATCH
from .blinding import Blinding
from .key_exchange import DgkKeys, PaillierKeys

MAX_COMPARED_BITS = (U - 3) // 3
"""A term of step 3 is at most 3·l + 2, and must not wrap modulo u."""
TERMS_PER_MESSAGE = 200


class LowBits(Message, frozen=True):
    """⟨β_i⟩ for each comparison, highest bit first."""

    bits: DgkBytes


class Terms(Message, frozen=True):
    """l + 1 blinded and shuffled terms for each comparison, of which at most one is zero."""

    terms: DgkBytes


class Verdicts(Message, frozen=True):
    """[c] for each comparison, and [c·d] if the server wants the product."""

    c: PaillierBytes
    c_times_d: PaillierBytes


class Outcome(NamedTuple):
    """[x ≥ 0], and [(x ≥ 0)·x], which is empty unless it was asked for."""

    bit: Ciphertexts
    bit_times_x: Ciphertexts


class Comparison(Part):
    """Compares encrypted values with zero. Any number of comparisons share four flights.

    Each x must have |x| < 2^l. If it may instead reach 2^`x_bits`, for some `x_bits` above l, the same steps
    give bit l of x itself.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.blinding = session.part(Blinding)
        self.paillier, self.dgk = session.part(PaillierKeys), session.part(DgkKeys)

    def server(self, x: Ciphertexts, l: int, *, x_bits: int = 0, product: bool = False) -> Steps[Outcome]:
        """Return [x ≥ 0] for each x, and with `product` also [(x ≥ 0)·x]."""
        _check_width(l)
        x_bits = max(x_bits, l)
        with self.party.phase("comparison"):
            # 1. Blinding's mask is 2^l + r, so the client gets d = x + mask = z + r.
            masks = yield from self.blinding.server(x, x_bits)
            r = [mask - 2**x_bits for mask in masks]
            # 2. Each side has the low bits of its own number.
            alpha = _low_bits(r, l)
            beta = yield from self._receive_low_bits(len(x), l)
            # 3. It sends shuffled(blinded(terms(α, β, s))).
            s = self.directions(len(x))
            yield from self._send_terms(alpha, beta, s)
            # 4. As d = x + mask, c·x = c·d − mask·c.
            c, c_times_x = yield from self._receive_verdicts(masks, product)
            # 5. To XOR an encrypted bit with 1 is to take it from 1, and (1 − c)·x = x − c·x.
            flip = _bit(r, l) ^ (s == 1)
            bit = (1 - c).where(flip, c)
            bit_times_x = (x - c_times_x).where(flip, c_times_x) if product else c_times_x
            return Outcome(bit, bit_times_x)

    def client(self, count: int, l: int, *, x_bits: int = 0, product: bool = False) -> Steps[None]:
        """Help the server with `count` comparisons. The client learns nothing of their results."""
        _check_width(l)
        with self.party.phase("comparison"):
            # 1. It decrypts d.
            d = yield from self.blinding.client(count, max(x_bits, l))
            # 2. It sends the bits of β.
            yield from self._send_low_bits(_low_bits(d, l))
            # 3 and 4. It finds e = any_zero(terms), and returns c.
            e = yield from self._test_terms(count, l)
            c = (_bit(d, l) ^ e).tolist()
            c_times_d = [bit * value for bit, value in zip(c, d, strict=True)] if product else []
            yield from self._send_verdicts(c, c_times_d)

    def directions(self, count: int) -> np.ndarray:
        """Draw s = ±1 for each comparison."""
        return 1 - 2 * np.array(self.party.entropy.integers(count, 1))

    def terms(self, alpha: np.ndarray, beta: Ciphertexts, s: np.ndarray) -> Ciphertexts:
        """Return the l + 1 terms of each comparison. `alpha` has a row of bits for each, highest first."""
        _, l = alpha.shape
        minus_beta = -beta
        # α_j ⊕ β_j is α_j − β_j where α_j = 1, and α_j + β_j elsewhere. The α and the ±β are summed apart.
        alpha_above, alpha_total = alpha.cumsum(axis=1) - alpha, alpha.sum(axis=1)
        beta_above, beta_total = minus_beta.where(alpha.ravel(), beta).running_sums(l)

        three_beta_above = beta_above + beta_above + beta_above
        for_each_bit = minus_beta + three_beta_above + (s[:, None] + alpha + 3 * alpha_above)
        for_equality = beta_total + ((1 - s) // 2 + alpha_total)
        return _with_last_column(for_each_bit, for_equality, l)

    def blinded(self, terms: Ciphertexts) -> Ciphertexts:
        """Multiply the terms by random factors. Zero stays zero, and anything else becomes uniform."""
        return terms * [1 + factor for factor in self.party.entropy.below(len(terms), U - 1)]

    def shuffled(self, terms: Ciphertexts, each: int) -> Ciphertexts:
        """Hide where a comparison's zero is, by putting its `each` terms in a random order."""
        starts = np.arange(0, len(terms), each)
        return terms[starts[:, None] + self.party.entropy.permutations(len(starts), each)]

    def any_zero(self, terms: Ciphertexts, each: int) -> list[bool]:
        """Say of each comparison whether one of its `each` terms is zero."""
        # Tests every term: the time saved by stopping at a zero would tell the server of it.
        zeros = self.party.opened("zeros", np.reshape(self.dgk.holder.is_zero(terms), (-1, each)))
        return [bool(row.any()) for row in zeros]

    # The rest only cuts the steps into messages, so that both parties work at once, and counts their cost.

    def _send_low_bits(self, beta: np.ndarray) -> Steps[None]:
        for piece in _pieces(*beta.shape):
            yield from self.send(LowBits(self.dgk.holder.encrypt(beta[piece])))

    def _receive_low_bits(self, count: int, l: int) -> Steps[list[DgkBytes]]:
        received = []
        for piece in _pieces(count, l):
            size = (piece.stop - piece.start) * l * self.dgk.scheme.width
            received.append((yield from self.receive(LowBits, size)).bits)
        return received

    def _send_terms(self, alpha: np.ndarray, beta: list[DgkBytes], s: np.ndarray) -> Steps[None]:
        dgk = self.dgk.scheme
        count, l = alpha.shape
        for piece, bits in zip(_pieces(count, l), beta, strict=True):
            terms = self.terms(alpha[piece], dgk.load(bits, alpha[piece].size), s[piece])
            yield from self.send(Terms(dgk.seal(self.shuffled(self.blinded(terms), l + 1))))

    def _test_terms(self, count: int, l: int) -> Steps[list[bool]]:
        dgk, found = self.dgk.holder, []
        for piece in _pieces(count, l):
            term_count = (piece.stop - piece.start) * (l + 1)
            message = yield from self.receive(Terms, term_count * dgk.width)
            found += self.any_zero(dgk.load(message.terms, term_count), l + 1)
        return found

    def _send_verdicts(self, c: list[int], c_times_d: list[int]) -> Steps[None]:
        paillier = self.paillier.holder
        for batch in batches(len(c), BATCH):
            yield from self.send(Verdicts(paillier.encrypt(c[batch]), paillier.encrypt(c_times_d[batch])))

    def _receive_verdicts(self, masks: list[int], product: bool) -> Steps[tuple[Ciphertexts, Ciphertexts]]:
        """Return [c] and [c·x], which is empty without `product`."""
        paillier, all_c, all_c_times_x = self.paillier.scheme, [], []
        for batch in batches(len(masks), BATCH):
            count = len(masks[batch])
            verdicts = yield from self.receive(Verdicts, 2 * count * paillier.width)
            c = paillier.load(verdicts.c, count)
            c_times_d = paillier.load(verdicts.c_times_d, count if product else 0)
            all_c += c.residues
            if product:
                all_c_times_x += (c_times_d - c * masks[batch]).residues
        return Ciphertexts(paillier, all_c), Ciphertexts(paillier, all_c_times_x)

    def estimate(self, total: Estimate, count: int, l: int, *, product: bool) -> None:
        """Add the cost of `count` comparisons of `l` bits."""
        dgk_bytes = self.session.key_bits // 8
        self.blinding.estimate_masking(total, count, l)
        # A DGK ciphertext takes about an eighth of the time of one of Paillier's.
        total.send(count * l * dgk_bytes, ciphertexts=count * l // 8)
        total.receive(count * (l + 1) * dgk_bytes, ciphertexts=count * l // 8)
        self.blinding.estimate_encrypting(total, 2 * count if product else count)


def _check_width(l: int) -> None:
    if not 0 < l <= MAX_COMPARED_BITS:
        raise UsageError(f"a comparison takes 1 to {MAX_COMPARED_BITS} bits, not {l}")


def _pieces(count: int, l: int) -> list[slice]:
    """Return the comparisons that each message carries."""
    return batches(count, TERMS_PER_MESSAGE // (l + 1))


def _bit(numbers: list[int], position: int) -> np.ndarray:
    return np.array([(number >> position) & 1 for number in numbers])


def _low_bits(numbers: list[int], l: int) -> np.ndarray:
    """Return a row for each number, with its lowest l bits, the highest of them first."""
    return np.array([[(number >> i) & 1 for i in reversed(range(l))] for number in numbers])


def _with_last_column(rows: Ciphertexts, column: Ciphertexts, l: int) -> Ciphertexts:
    """Put one entry of `column` after each row of l entries."""
    parts = []
    for number, row in enumerate(batches(len(rows), l)):
        parts += [rows[row], column[number : number + 1]]
    return Ciphertexts.concatenate(parts)

"""DGK comparison of Paillier-encrypted values (Erkin et al., PETS 2009; Veugen, WIFS 2012).

For |x| < 2^l, x ≥ 0 is bit l of z = 2^l + x. The client is shown d = z + r, and then

    z_l = d_l ⊕ r_l ⊕ (β < α),    where β = d mod 2^l and α = r mod 2^l.

The borrow β < α comes from comparing the client's bits of β with the server's α under DGK, in a
direction s that only the server knows. The client learns e = (β < α) ⊕ (s = 1), which is uniform,
and returns [c] for c = d_l ⊕ e. With [c·d] as well, the server gets [z_l·x] in the same round.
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
from .blinding import BATCH, Blinding
from .key_exchange import DgkKeys, PaillierKeys

TERMS_A_MESSAGE = 200


class LowBits(Message, frozen=True):
    """⟨β_i⟩ for each comparison, highest bit first."""

    bits: DgkBytes


class Terms(Message, frozen=True):
    """l + 1 blinded and shuffled terms for each comparison, of which at most one is zero."""

    terms: DgkBytes


class Verdicts(Message, frozen=True):
    c: PaillierBytes
    c_times_d: PaillierBytes


class Outcome(NamedTuple):
    bit: Ciphertexts
    bit_times_x: Ciphertexts
    """Empty unless asked for."""


class Comparison(Part):
    """Any number of comparisons share four flights.

    With |x| < 2^bits for some bits above l, the same steps give bit l of x itself.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.blinding = session.part(Blinding)
        self.paillier, self.dgk = session.part(PaillierKeys), session.part(DgkKeys)

    def server(self, x: Ciphertexts, l: int, *, bits: int = 0, product: bool = False) -> Steps[Outcome]:
        paillier, dgk, pieces = self.paillier.scheme, self.dgk.scheme, _pieces(len(x), l)
        with self.party.phase("comparison"):
            masks = yield from self.blinding.server(x, bits or l)
            r = _bits([mask - (1 << (bits or l)) for mask in masks], l + 1)

            betas = []
            for _, count in pieces:
                betas.append((yield from self.receive(LowBits, count * l * dgk.width)).bits)

            s = self.directions(len(x))
            for (piece, count), beta in zip(pieces, betas, strict=True):
                terms = self.terms(r[piece, 1:], dgk.load(beta, count * l), s[piece])
                yield from self.send(Terms(dgk.seal(self.shuffled(self.blinded(terms), l + 1))))

            c, c_times_x = [], []
            for batch in batches(len(x), BATCH):
                verdicts = yield from self.receive(Verdicts, 2 * len(masks[batch]) * paillier.width)
                c.append(paillier.load(verdicts.c, len(masks[batch])))
                c_times_d = paillier.load(verdicts.c_times_d, len(c[-1]) * product)
                c_times_x.append(c_times_d - c[-1] * masks[batch] if product else c_times_d)
            c, c_times_x = Ciphertexts.concatenate(c), Ciphertexts.concatenate(c_times_x)

            flip = r[:, 0] ^ (s == 1)
            return Outcome(
                (1 - c).where(flip, c), (x - c_times_x).where(flip, c_times_x) if product else c_times_x
            )

    def client(self, count: int, l: int, *, bits: int = 0, product: bool = False) -> Steps[None]:
        paillier, dgk, pieces = self.paillier.holder, self.dgk.holder, _pieces(count, l)
        with self.party.phase("comparison"):
            d = yield from self.blinding.client(count, bits or l)
            d_bits = _bits(d, l + 1)
            for piece, _ in pieces:
                yield from self.send(LowBits(dgk.encrypt(d_bits[piece, 1:])))

            e = []
            for _, size in pieces:
                message = yield from self.receive(Terms, size * (l + 1) * dgk.width)
                e += self.any_zero(dgk.load(message.terms, size * (l + 1)), l + 1)

            c = (d_bits[:, 0] ^ e).tolist()
            c_times_d = [bit * value for bit, value in zip(c, d, strict=True)] if product else []
            for batch in batches(count, BATCH):
                yield from self.send(Verdicts(paillier.encrypt(c[batch]), paillier.encrypt(c_times_d[batch])))

    def directions(self, count: int) -> np.ndarray:
        return 1 - 2 * np.array(self.party.entropy.integers(count, 1))

    def terms(self, alpha: np.ndarray, beta: Ciphertexts, s: np.ndarray) -> Ciphertexts:
        """⟨s + α_i − β_i + 3·Σ_{j>i} α_j ⊕ β_j⟩ for each i, and ⟨(1 − s)/2 + Σ_j α_j ⊕ β_j⟩ for α = β.

        Bits come highest first. As α ⊕ β = α ± β, each sum has a known part and an encrypted part.
        """
        count, l = alpha.shape
        minus_beta = -beta
        encrypted = minus_beta.where(alpha.ravel(), beta).sums_before(l)
        known = alpha.cumsum(axis=1) - alpha
        positions = np.arange(count * (l + 1)).reshape(count, l + 1)
        above, whole = encrypted[positions[:, :l]], encrypted[positions[:, l]]
        for_bits = above + above + above + minus_beta + (s[:, None] + alpha + 3 * known)
        for_equality = whole + ((1 - s) // 2 + alpha.sum(axis=1))
        by_comparison = np.c_[np.arange(count * l).reshape(count, l), count * l + np.arange(count)]
        return Ciphertexts.concatenate([for_bits, for_equality])[by_comparison]

    def blinded(self, terms: Ciphertexts) -> Ciphertexts:
        """Zero stays zero, and anything else becomes uniform."""
        return terms * [1 + factor for factor in self.party.entropy.below(len(terms), U - 1)]

    def shuffled(self, terms: Ciphertexts, each: int) -> Ciphertexts:
        starts = np.arange(0, len(terms), each)
        return terms[starts[:, None] + self.party.entropy.permutations(len(starts), each)]

    def any_zero(self, terms: Ciphertexts, each: int) -> list[bool]:
        """Tests every term: the time saved by stopping at a zero would tell the server of it."""
        zeros = self.party.opened("zeros", np.reshape(self.dgk.holder.is_zero(terms), (-1, each)))
        return [bool(row.any()) for row in zeros]


def _pieces(count: int, l: int) -> list[tuple[slice, int]]:
    if not 0 < 3 * l < U - 2:
        raise UsageError(f"a comparison takes 1 to {(U - 3) // 3} bits, not {l}")
    return [(piece, piece.stop - piece.start) for piece in batches(count, TERMS_A_MESSAGE // (l + 1))]


def _bits(numbers: list[int], count: int) -> np.ndarray:
    """The lowest `count` bits of each, the highest of them first."""
    return np.array([[number >> i & 1 for i in reversed(range(count))] for number in numbers])

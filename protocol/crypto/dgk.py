"""The cryptosystem of Damgård, Geisler and Krøigaard (ACISP 2007), with their 2009 correction.

⟨m⟩ = g^m·h^r mod n, for m modulo a small prime u. Modulo p, g has order u·v_p and h has order v_p,
and likewise modulo q, so ⟨m⟩^v_p = 1 mod p exactly when m = 0.
"""

from dataclasses import dataclass
from typing import NewType

from ...arithmetic import ceil_div
from . import modular
from .ciphertexts import PADDING, Ciphertexts, Count, Scheme
from .entropy import Entropy
from .fixed_base import FixedBase
from .modular import gmp, mpz
from .randomness_pool import RandomnessPool

DgkBytes = NewType("DgkBytes", bytes)

U = 251
"""Above 3·l + 2 for comparisons of up to 82 bits, so one key serves every model."""


def subgroup_bits(key_bits: int) -> int:
    """Return the size of v_p and v_q, which is twice the key's level of security."""
    if key_bits < 2048:  # a toy key
        return key_bits // 64 * 8 - 8
    return 224 if key_bits == 2048 else 256


@dataclass(frozen=True, repr=False)
class DgkKey:
    """A private key. Its public half is n, g and h."""

    p: int
    q: int
    v_p: int
    v_q: int
    g: int
    h: int

    @classmethod
    def generate(cls, bits: int, entropy: Entropy) -> "DgkKey":
        """Make a key whose modulus has `bits` bits."""
        while True:
            v_p, v_q = (modular.random_prime(entropy, subgroup_bits(bits)) for _ in "pq")
            p, q = (modular.random_prime(entropy, bits // 2, 2 * U * v) for v in (v_p, v_q))
            if (q - 1) % v_p and (p - 1) % v_q:
                break
        at_p, at_q = (
            [_of_order(U, m, entropy) * _of_order(v, m, entropy) % m, _of_order(v, m, entropy)]
            for m, v in ((p, v_p), (q, v_q))
        )
        return cls(*map(int, (p, q, v_p, v_q, *modular.combine(at_p, p, at_q, q))))

    @property
    def n(self) -> int:
        """The public modulus."""
        return self.p * self.q

    def is_sound(self) -> bool:
        """Check the orders modulo each prime. Modulo n alone, one key in u would test all as zero."""
        return all(
            gmp.is_prime(m) and gmp.is_prime(v) and (other - 1) % v
            and pow(self.g, U * v, m) == pow(self.h, v, m) == 1
            and 1 not in (pow(self.g, U, m), pow(self.g, v, m), self.h % m)
            for m, v, other in ((self.p, self.v_p, self.q), (self.q, self.v_q, self.p))
        )  # fmt: skip


def _of_order(order: int, prime: int, entropy: Entropy) -> int:
    """Draw a random element of the given prime order."""
    element = 1
    while element <= 1:
        element = gmp.powmod(entropy.below(1, prime)[0], (prime - 1) // order, prime)
    return element


class Dgk(Scheme[DgkBytes]):
    """The side without the private key."""

    name = "dgk"

    def __init__(self, n: int, g: int, h: int, entropy: Entropy, count: Count) -> None:
        super().__init__(n, n, count)
        self.entropy = entropy
        powers_of_g = modular.running_products([mpz(1)] + [mpz(g)] * (U - 1), self.n)
        self._encodings = [power + PADDING * self.n for power in powers_of_g]
        # With subgroups of t bits, h's order has 2·t, and an exponent of 2.5·t is close to uniform.
        self._exponent_bytes = ceil_div(5 * subgroup_bits(n.bit_length()), 16)
        self._base = FixedBase(h, n, self._exponent_bytes, 1000)
        self.randomisers = RandomnessPool(self.make_randomisers, step=48, guess=2048, most=1 << 16)

    def encode(self, plaintext: int) -> int:
        """Return g^m."""
        return self._encodings[plaintext % U]

    def make_randomisers(self, count: int) -> list[int]:
        """Make fresh encryptions of zero."""
        return self._base.powers(self.entropy.read(count * self._exponent_bytes))


class DgkHolder(Dgk):
    """The side with the private key, which draws a uniform power of h modulo each prime."""

    def __init__(self, key: DgkKey, entropy: Entropy, count: Count) -> None:
        super().__init__(key.n, key.g, key.h, entropy, count)
        self.key = key
        self._order_bytes = ceil_div(key.v_p.bit_length(), 8)
        self._bases = [FixedBase(key.h % m, m, self._order_bytes, 1000) for m in (key.p, key.q)]
        self.randomisers = RandomnessPool(self.make_randomisers, step=160, guess=2048, most=1 << 16)

    def make_randomisers(self, count: int) -> list[int]:
        """Make fresh encryptions of zero, modulo p and q separately."""
        key, size = self.key, self._order_bytes
        exponents = self.entropy.integers(count, 16 * size + 128)
        at_p, at_q = (
            base.powers(b"".join([(r % order).to_bytes(size, "little") for r in exponents]))
            for base, order in zip(self._bases, (key.v_p, key.v_q), strict=True)
        )
        return modular.combine(at_p, mpz(key.p), at_q, mpz(key.q))

    def is_zero(self, vector: Ciphertexts) -> list[bool]:
        """Say of each ciphertext whether it holds zero."""
        self.count("zero-test", len(vector))
        v_p, p = mpz(self.key.v_p), mpz(self.key.p)
        return [power == 1 for power in modular.secret_powers([(c, v_p, p) for c in vector.residues])]

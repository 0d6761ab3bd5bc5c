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
"""The type of a message's field that holds DGK ciphertexts, by which the audit recognises them."""

U = 251
"""The plaintext modulus u. It is above 3·l + 2 for l up to 82, so one key serves every comparison."""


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
            v_p = modular.random_prime(entropy, subgroup_bits(bits))
            v_q = modular.random_prime(entropy, subgroup_bits(bits))
            p = modular.random_prime(entropy, bits // 2, step=2 * U * v_p)
            q = modular.random_prime(entropy, bits // 2, step=2 * U * v_q)
            # The 2009 correction: each subgroup lies under one prime only.
            if (q - 1) % v_p != 0 and (p - 1) % v_q != 0:
                break
        g, h = modular.combine(_generators(p, v_p, entropy), p, _generators(q, v_q, entropy), q)
        return cls(*map(int, (p, q, v_p, v_q, g, h)))

    @property
    def n(self) -> int:
        """The public modulus."""
        return self.p * self.q

    def is_sound(self) -> bool:
        """Check the orders modulo each prime. Modulo n alone, one key in u would test all as zero."""
        return self._is_sound_at(self.p, self.v_p, self.q) and self._is_sound_at(self.q, self.v_q, self.p)

    def _is_sound_at(self, prime: int, v: int, other_prime: int) -> bool:
        if not gmp.is_prime(prime) or not gmp.is_prime(v) or (other_prime - 1) % v == 0:
            return False
        g, h = self.g % prime, self.h % prime
        g_has_order_uv = pow(g, U * v, prime) == 1 and pow(g, U, prime) != 1 and pow(g, v, prime) != 1
        h_has_order_v = pow(h, v, prime) == 1 and h != 1
        return g_has_order_uv and h_has_order_v


def _generators(prime: int, v: int, entropy: Entropy) -> tuple[int, int]:
    """Draw g of order u·v and h of order v, modulo one prime."""
    g = _of_order(U, prime, entropy) * _of_order(v, prime, entropy) % prime
    return g, _of_order(v, prime, entropy)


def _of_order(order: int, prime: int, entropy: Entropy) -> int:
    """Draw a random element of the given prime order."""
    element = 1
    while element <= 1:
        element = gmp.powmod(entropy.below(1, prime)[0], (prime - 1) // order, prime)
    return element


class Dgk(Scheme[DgkBytes]):
    """DGK for a party that has only the public key."""

    name = "dgk"

    def __init__(self, n: int, g: int, h: int, entropy: Entropy, count: Count) -> None:
        super().__init__(n, n, count)
        self.entropy = entropy
        powers_of_g = modular.running_products([mpz(1)] + [mpz(g)] * (U - 1), self.n)
        self._encodings = [power + PADDING * self.n for power in powers_of_g]
        # With subgroups of t bits, h's order has 2·t, and an exponent of 2.5·t is close to uniform.
        self._exponent_bytes = ceil_div(5 * subgroup_bits(n.bit_length()), 16)
        self._base = FixedBase(h, n, self._exponent_bytes, expected_uses=1000)
        self.randomisers = RandomnessPool(self.make_randomisers, step=48, guess=2048, most=1 << 16)

    def encode(self, plaintext: int) -> int:
        """Return g^m."""
        return self._encodings[plaintext % U]

    def make_randomisers(self, count: int) -> list[int]:
        """Make fresh encryptions of zero."""
        return self._base.powers(self.entropy.read(count * self._exponent_bytes))


class DgkHolder(Dgk):
    """DGK for the party that has the private key, and so can work modulo p and q separately."""

    def __init__(self, key: DgkKey, entropy: Entropy, count: Count) -> None:
        super().__init__(key.n, key.g, key.h, entropy, count)
        self.key = key
        self._order_bytes = ceil_div(key.v_p.bit_length(), 8)
        self._bases = [
            FixedBase(key.h % prime, prime, self._order_bytes, expected_uses=1000) for prime in (key.p, key.q)
        ]
        self.randomisers = RandomnessPool(self.make_randomisers, step=160, guess=2048, most=1 << 16)

    def make_randomisers(self, count: int) -> list[int]:
        """Make fresh encryptions of zero, modulo p and q separately."""
        key, size = self.key, self._order_bytes
        # These are 128 bits longer than v_p·v_q, so their two remainders are uniform and independent.
        exponents = self.entropy.integers(count, 2 * 8 * size + 128)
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

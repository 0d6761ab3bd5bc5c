"""Paillier encryption (Eurocrypt 1999) on phe's keys, with g = n + 1.

Nonces follow Damgård, Jurik and Nielsen, "A generalization of Paillier's public-key system with
applications to electronic voting". With p ≡ q ≡ 3 mod 4 and gcd(p − 1, q − 1) = 2, the units of Jacobi
symbol 1 are a cyclic group. h = −x² generates a large subgroup of it, and a randomiser is a power of hⁿ.
"""

import math
from dataclasses import dataclass, field
from typing import NewType

import numpy as np
from phe import PaillierPrivateKey, PaillierPublicKey

from ...arithmetic import ceil_div
from . import modular
from .ciphertexts import PADDING, Ciphertexts, Count, Scheme
from .entropy import KAPPA, Entropy
from .fixed_base import FixedBaseModSquare
from .modular import gmp, mpz
from .randomness_pool import RandomnessPool

PaillierBytes = NewType("PaillierBytes", bytes)
"""The type of a message's field that holds Paillier ciphertexts, by which the audit recognises them."""

SMALL_ORDERS = math.lcm(*range(1, 1025))
"""A multiple of every order up to 1,024."""
ROWS_TO_SPLIT = 8
"""A matrix needs this many rows to repay the splitting of the ciphertexts that it multiplies."""


@dataclass(frozen=True)
class PaillierKey:
    """A private key, with the public base of its randomisers."""

    private: PaillierPrivateKey = field(repr=False)
    nonce_base: int | None = field(default=None, repr=False)
    """hⁿ mod n². A key that was made elsewhere has none, and pays for a full rⁿ in each ciphertext."""

    @classmethod
    def generate(cls, bits: int, entropy: Entropy) -> "PaillierKey":
        """Make a key whose modulus has `bits` bits."""
        p = modular.random_prime(entropy, bits // 2, step=4, remainder=3)
        while True:
            q = modular.random_prime(entropy, bits // 2, step=4, remainder=3)
            if gmp.gcd(p - 1, q - 1) == 2:
                break
        n = p * q
        (x,) = entropy.below(1, n)
        h = -(x**2) % n
        return cls.from_primes(p, q, int(gmp.powmod(h, n, n * n)))

    @classmethod
    def from_primes(cls, p: int, q: int, nonce_base: int | None = None) -> "PaillierKey":
        """Build the key with the modulus p·q."""
        return cls(PaillierPrivateKey(PaillierPublicKey(int(p * q)), int(p), int(q)), nonce_base)

    @property
    def n(self) -> int:
        """The public modulus."""
        return self.private.public_key.n


def has_small_order(nonce_base: int, n: int) -> bool:
    """Test whether the base has few powers modulo a factor of n, as −1 has. Those would hide nothing."""
    return gmp.gcd(gmp.powmod(nonce_base, SMALL_ORDERS, n) - 1, n) != 1


class Paillier(Scheme[PaillierBytes]):
    """Paillier for a party that has only the public key."""

    name = "paillier"

    def __init__(self, n: int, nonce_base: int | None, entropy: Entropy, count: Count) -> None:
        super().__init__(n, n * n, count)
        self.entropy = entropy
        # The key holder knows h's order, so only an exponent well above it hides anything from them.
        self._exponent_bytes = ceil_div(n.bit_length() + KAPPA, 8)
        self._base = None
        if nonce_base is not None:
            self._base = FixedBaseModSquare(nonce_base, n, self._exponent_bytes, expected_uses=8)
        self.randomisers = RandomnessPool(self.make_randomisers, step=1, guess=8, most=1 << 11)

    def encode(self, plaintext: int) -> int:
        """Return g^m, which is 1 + m·n."""
        return 1 + (plaintext % self.n + PADDING * self.n) * self.n

    def products_of_powers(self, residues: list[int], exponents: np.ndarray) -> list[int]:
        """Return Π residue_j ^ exponent_ij for each row i."""
        if len(exponents) < ROWS_TO_SPLIT or len(residues) < len(exponents):
            return super().products_of_powers(residues, exponents)
        # With each residue as x·(1 + y·n), the y just add up, and the x have half the size.
        xs, ys = modular.split_units(residues, self.n)
        y_sums = exponents.astype(object) @ np.fromiter(ys, object)
        x_products = super().products_of_powers(xs, exponents)
        return modular.multiply(x_products, map(self.encode, y_sums), self.modulus)

    def make_randomisers(self, count: int) -> list[int]:
        """Make fresh encryptions of zero."""
        if self._base is not None:
            return self._base.powers(self.entropy.read(count * self._exponent_bytes))
        return modular.powers(self.nonces(count), [self.n] * count, self.modulus)

    def nonces(self, count: int) -> list[int]:
        """Draw numbers that are uniform modulo n, to within 2^-128."""
        return [r % self.n for r in self.entropy.integers(count, self.n.bit_length() + 128)]


class PaillierHolder(Paillier):
    """Paillier for the party that has the private key, and so can work modulo p² and q² separately."""

    def __init__(self, key: PaillierKey, entropy: Entropy, count: Count) -> None:
        super().__init__(key.n, None, entropy, count)
        self.key = key
        self.primes = p, q = mpz(key.private.p), mpz(key.private.q)
        self.squares = p * p, q * q
        # Against those who cannot factor n, an exponent of half its length is enough.
        self._short_bytes = ceil_div(key.n.bit_length() // 2, 8)
        self._bases = []
        if key.nonce_base is not None:
            self._bases = [
                FixedBaseModSquare(key.nonce_base, prime, self._short_bytes, expected_uses=200)
                for prime in self.primes
            ]
        step = 12 if self._bases else 1
        self.randomisers = RandomnessPool(self.make_randomisers, step=step, guess=64, most=1 << 14)

    def make_randomisers(self, count: int) -> list[int]:
        """Make fresh encryptions of zero, modulo p² and q² separately."""
        if self._bases:
            # One exponent for both halves. Two would leave the group that h generates, and the
            # Jacobi symbol of a reply would then show the parity of the server's weights.
            exponents = self.entropy.read(count * self._short_bytes)
            at_p, at_q = (base.powers(exponents) for base in self._bases)
        else:
            nonces = self.nonces(count)
            at_p, at_q = (modular.powers(nonces, [self.n] * count, m) for m in self.squares)
        return modular.combine(at_p, self.squares[0], at_q, self.squares[1])

    def decrypt(self, vector: Ciphertexts, *, signed: bool = False) -> list[int]:
        """Return the plaintexts, from 0 to n − 1. With `signed`, those above n/2 come out negative."""
        self.count("decrypt", len(vector))
        p, q = self.primes
        p_squared, q_squared = self.squares
        # Section 7 of Paillier's paper: m = L(c^(p − 1) mod p²)·h_p mod p, where L(x) = (x − 1)/p.
        powers = modular.secret_powers(
            [(c, p - 1, p_squared) for c in vector.residues]
            + [(c, q - 1, q_squared) for c in vector.residues]
        )
        at_p = [(x - 1) // p * self.key.private.hp % p for x in powers[: len(vector)]]
        at_q = [(x - 1) // q * self.key.private.hq % q for x in powers[len(vector) :]]
        plaintexts = modular.combine(at_p, p, at_q, q)
        if signed:
            plaintexts = [m - self.n if m > self.n // 2 else m for m in plaintexts]
        return [int(m) for m in plaintexts]

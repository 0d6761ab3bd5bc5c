"""Makes the toy keys that audits use."""

import math
from functools import cache

from ...protocol.core.keys import TOY_KEY_BITS, Keys
from ...protocol.crypto.dgk import DgkKey
from ...protocol.crypto.entropy import Seeded
from ...protocol.crypto.modular import gmp
from ...protocol.crypto.paillier import PaillierKey

SMALL_PRIMES = [n for n in range(2, 1 << 12) if gmp.is_prime(n)]
"""The factors of p − 1 and q − 1 are among these, which makes logarithms easy."""
FACTORS_PER_PRIME = 11
"""This many factors of 12 bits make a prime of about half a toy key's size."""


@cache
def toy_keys() -> Keys:
    """Return 256-bit keys that anyone can break, under which the audit can read a nonce's exponent."""
    entropy = Seeded("toy keys")
    factors = [prime for prime in SMALL_PRIMES if prime.bit_length() == 12]
    # With no odd factor in common between p − 1 and q − 1, the nonces form one cyclic group.
    p = _smooth_prime(factors[0::2], entropy)
    q = _smooth_prime(factors[1::2], entropy)
    n = p * q
    (x,) = entropy.below(1, n)
    nonce_base = pow(-(x**2), n, n * n)
    return Keys(PaillierKey.from_primes(p, q, nonce_base), DgkKey.generate(TOY_KEY_BITS, entropy))


def _smooth_prime(factors: list[int], entropy: Seeded) -> int:
    """Return a prime p for which p − 1 is twice a product of some of the factors."""
    while True:
        (order,) = entropy.permutations(1, len(factors))
        p = 1 + 2 * math.prod(factors[i] for i in order[:FACTORS_PER_PRIME])
        # Two such primes have a product of full size.
        top_two_bits_set = p >> (TOY_KEY_BITS // 2 - 2) == 0b11
        if top_two_bits_set and gmp.is_prime(p):
            return p

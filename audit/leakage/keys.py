"""Keys for audits."""

import math
from functools import cache

from ...protocol.core.keys import TOY_KEY_BITS, Keys
from ...protocol.crypto.dgk import DgkKey
from ...protocol.crypto.entropy import Seeded
from ...protocol.crypto.modular import gmp
from ...protocol.crypto.paillier import PaillierKey

SMALL_PRIMES = [n for n in range(2, 1 << 12) if gmp.is_prime(n)]
"""The factors of p − 1 and q − 1 are among these, which makes logarithms easy."""


@cache
def toy_keys() -> Keys:
    """Return 256-bit keys that anyone can break, under which the audit can read a nonce's exponent."""
    entropy, pool, primes = Seeded("toy keys"), [n for n in SMALL_PRIMES if n > 1 << 11], []
    while len(primes) < 2:
        factors = pool[len(primes) :: 2]
        p = 1 + 2 * math.prod(factors[i] for i in entropy.permutations(1, len(factors))[0, :11])
        if p >> (TOY_KEY_BITS // 2 - 2) == 3 and gmp.is_prime(p):
            primes.append(p)
    n = math.prod(primes)
    paillier = PaillierKey.from_primes(primes[0], primes[1], pow(-(entropy.below(1, n)[0] ** 2), n, n * n))
    return Keys(paillier, DgkKey.generate(TOY_KEY_BITS, entropy))

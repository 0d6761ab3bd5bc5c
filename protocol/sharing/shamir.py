"""Shamir's sharing (1979) of x modulo a prime p, with the threshold t.

1. The dealer draws a uniform polynomial f of degree below t, with f(0) = x.
2. Holder number i gets f(i).
3. Any t holders find x by Lagrange's formula: f(0) = Σᵢ f(i)·Πⱼ j/(j − i), over their other numbers j.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from ...errors import UsageError
from ..crypto.entropy import Entropy
from ..crypto.modular import gmp
from .scheme import Sharing


class ShamirSharing(Sharing):
    """Shares from which any `threshold` holders restore the values, and fewer learn nothing."""

    def __init__(self, holders: Iterable[str], threshold: int, prime: int = (1 << 127) - 1) -> None:
        super().__init__(holders, threshold, prime)
        if self.modulus <= len(self.holders) or not gmp.is_prime(self.modulus):
            raise UsageError(f"Shamir's sharing needs a prime above its {len(self.holders)} holders")
        self._points = {holder: number for number, holder in enumerate(self.holders, 1)}

    def split(self, values: ArrayLike, entropy: Entropy) -> dict[str, np.ndarray]:
        secret = self._reduced(values)
        # 1. The coefficients come highest first.
        coefficients = [*self._uniform(entropy, self.threshold - 1, len(secret)), secret]
        # 2. Horner's rule evaluates f at every point at once.
        points = np.array(list(self._points.values()), object)[:, None]
        shares = np.zeros((len(points), len(secret)), object)
        for coefficient in coefficients:
            shares = (shares * points + coefficient) % self.modulus
        return dict(zip(self.holders, shares, strict=True))

    def _combine(self, shares: dict[str, np.ndarray]) -> np.ndarray:
        # 3. Any t of the shares will do.
        chosen = {self._points[holder]: shares[holder] for holder in list(shares)[: self.threshold]}
        terms = []
        for i, share in chosen.items():
            others = [j for j in chosen if j != i]
            weight = math.prod(others) * pow(math.prod(j - i for j in others), -1, self.modulus)
            terms.append(share * (weight % self.modulus))
        return np.sum(terms, axis=0) % self.modulus

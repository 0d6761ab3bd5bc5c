"""Shamir's sharing (1979): holder i gets f(i), for a uniform f of degree t − 1 with f(0) = x mod p."""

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
        if prime <= len(self.holders) or not gmp.is_prime(prime):
            raise UsageError(f"Shamir's sharing needs a prime above its {len(self.holders)} holders")
        self._points = {holder: number for number, holder in enumerate(self.holders, 1)}

    def split(self, values: ArrayLike, entropy: Entropy) -> dict[str, np.ndarray]:
        secret = self._reduced(values)
        points = np.array(list(self._points.values()), object)[:, None]
        shares = np.zeros((len(points), len(secret)), object)
        # Horner's rule, from the highest coefficient down to the secret.
        for coefficient in [*self._uniform(entropy, self.threshold - 1, len(secret)), secret]:
            shares = (shares * points + coefficient) % self.modulus
        return dict(zip(self.holders, shares, strict=True))

    def _combine(self, shares: dict[str, np.ndarray]) -> np.ndarray:
        """Lagrange's formula at 0: f(0) = Σᵢ f(i) Πⱼ j / (j − i), over the other points j."""
        chosen = {self._points[holder]: shares[holder] for holder in list(shares)[: self.threshold]}
        terms = []
        for i, share in chosen.items():
            others = [j for j in chosen if j != i]
            weight = math.prod(others) * pow(math.prod(j - i for j in others), -1, self.modulus)
            terms.append(share * (weight % self.modulus))
        return np.sum(terms, axis=0) % self.modulus

"""Additive sharing of x modulo m, among n holders.

1. The dealer draws n − 1 uniform shares.
2. The last share is x less their sum.
3. All n holders together find x by adding their shares.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from ..crypto.entropy import Entropy
from .scheme import Sharing


class AdditiveSharing(Sharing):
    """Shares that add up to the values. It takes every holder to restore them."""

    def __init__(self, holders: Iterable[str], modulus: int = 1 << 64) -> None:
        holders = tuple(holders)
        super().__init__(holders, len(holders), modulus)

    def split(self, values: ArrayLike, entropy: Entropy) -> dict[str, np.ndarray]:
        secret = self._reduced(values)
        masks = self._uniform(entropy, len(self.holders) - 1, len(secret))
        last = (secret - masks.sum(axis=0)) % self.modulus
        return dict(zip(self.holders, [*masks, last], strict=True))

    def _combine(self, shares: dict[str, np.ndarray]) -> np.ndarray:
        return np.sum(list(shares.values()), axis=0) % self.modulus

"""Planted flaws in the RLWE product. Each is a substitute for it, and still gives the right shares."""

import numpy as np

from ..protocol.lattice.rlwe import Products
from .flaws import Planted
from .lattice import AuditedRlweProduct


class NoFlooding(Planted, AuditedRlweProduct):
    """A reply keeps the noise that the evaluator's operand gave it."""

    def flood(self, products: Products) -> None:
        """Add no noise."""


class UnmaskedCoefficients(Planted, AuditedRlweProduct):
    """The key holder decrypts the inner products themselves."""

    def masks(self, bits: int, shape: tuple[int, ...]) -> np.ndarray:
        """Return zeros."""
        return np.zeros(shape, np.uint64)

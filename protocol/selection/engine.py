"""The two interfaces that a suite is assembled from. Both parties run the same calls on them.

A value that only one party has is passed by that party, and as None by the other.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...errors import UsageError
from ..core.party import Steps
from ..core.session import Part
from ..plan.plan import Plan
from ..plan.spec import Spec
from .scores import Scores

Known = Sequence[int] | np.ndarray | None


@dataclass(frozen=True, repr=False)
class Numbers:
    """A vector of secret unsigned integers below 2^bits. Only its engine knows what `lanes` holds."""

    lanes: np.ndarray
    bits: int

    def __len__(self) -> int:
        return self.lanes.shape[-1]

    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> "Numbers":
        return Numbers(
            self.lanes[..., index] if isinstance(index, slice) else self.lanes.take(index, -1), self.bits
        )

    @staticmethod
    def concatenate(*vectors: "Numbers") -> "Numbers":
        """Of one width."""
        return Numbers(np.concatenate([vector.lanes for vector in vectors], axis=-1), vectors[0].bits)


class AffineEngine(Part, ABC):
    @abstractmethod
    def scores(self, spec: Spec, x: np.ndarray | None, plan: Plan | None, *, norm: bool) -> Steps[Scores]:
        """The plan's scores for the client's x; with `norm`, squared distances include ‖Ω‖²."""


class SelectionEngine(Part, ABC):
    """Operations on two vectors take them of one length and one width."""

    keeps_norm = False
    """Whether scores may all exceed their width by a common term, as the paper's distances do."""

    @abstractmethod
    def load(self, scores: Scores) -> Steps[Numbers]: ...

    @abstractmethod
    def from_client(self, values: Known, count: int, bits: int) -> Steps[Numbers]: ...

    @abstractmethod
    def from_server(self, values: Known, count: int, bits: int) -> Numbers: ...

    @abstractmethod
    def less(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        """One bit each."""

    @abstractmethod
    def order(self, a: Numbers, b: Numbers) -> Steps[tuple[Numbers, Numbers]]:
        """The lesser and the greater of each pair."""

    @abstractmethod
    def add(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        """One bit wider."""

    @abstractmethod
    def flip(self, bits: Numbers) -> Numbers: ...

    @abstractmethod
    def join(self, high: Numbers, low: Numbers) -> Numbers:
        """high·2^low.bits + low, of any two widths."""

    @abstractmethod
    def low(self, x: Numbers, bits: int) -> Steps[Numbers]:
        """x mod 2^bits."""

    @abstractmethod
    def reveal(self, x: Numbers, bits: int | None = None) -> Steps[list[int]]:
        """The client gets x, or only x mod 2^bits. The server gets an empty list."""


def checked(values: Known, count: int, bits: int) -> np.ndarray:
    """A party's own numbers, as Python integers."""
    numbers = np.array([] if values is None else values, object).ravel()
    if len(numbers) != count or not all(hasattr(n, "__index__") and 0 <= n < 1 << bits for n in numbers):
        raise UsageError(f"expected {count} whole numbers from 0 to 2^{bits} − 1")
    return np.array([int(n) for n in numbers], object)

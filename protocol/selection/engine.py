"""The interface of a selection engine: vectors of secret numbers, and comparisons between them.

Both parties make the same calls. A value that only one party has is passed by that party, and as None
by the other.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...errors import UsageError
from ..core.party import Steps
from ..core.session import Part
from ..plan.node import Width

Known = Sequence[int] | np.ndarray | None
"""Numbers that one party knows. The other passes None."""


@dataclass(frozen=True, repr=False)
class Numbers:
    """A vector of secret unsigned integers below 2^bits."""

    lanes: np.ndarray
    """What the engine holds for them, such as ciphertexts or labels. The last axis runs over the numbers."""
    bits: int

    def __len__(self) -> int:
        return self.lanes.shape[-1]

    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> "Numbers":
        lanes = self.lanes[..., index] if isinstance(index, slice) else self.lanes.take(index, -1)
        return Numbers(lanes, self.bits)

    def transposed(self, rows: int) -> "Numbers":
        """Read the vector as a matrix of so many rows, and return it column by column."""
        if rows in (1, len(self)):
            return self
        matrix = self.lanes.reshape(*self.lanes.shape[:-1], rows, -1)
        return Numbers(matrix.swapaxes(-1, -2).reshape(self.lanes.shape), self.bits)

    def picked(self, rows: int, columns: np.ndarray) -> "Numbers":
        """Read the vector as a matrix of so many rows, and return these columns of each row."""
        outer = self.lanes.shape[:-1]
        matrix = self.lanes.reshape(*outer, rows, -1)
        return Numbers(matrix.take(columns, -1).reshape(*outer, -1), self.bits)

    @staticmethod
    def concatenate(*vectors: "Numbers") -> "Numbers":
        """Join vectors of one width end to end."""
        return Numbers(np.concatenate([vector.lanes for vector in vectors], axis=-1), vectors[0].bits)


class SelectionEngine(Part, ABC):
    """Holds `Numbers`. An operation on two vectors takes them of one length and one width."""

    @abstractmethod
    def from_client(self, values: Known, count: int, bits: int) -> Steps[Numbers]:
        """Bring in `count` of the client's numbers, each below 2^bits."""

    @abstractmethod
    def from_server(self, values: Known, count: int, bits: int) -> Numbers:
        """Bring in `count` of the server's numbers, each below 2^bits. This sends nothing."""

    @abstractmethod
    def less(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        """Return one bit for each pair: whether a < b."""

    @abstractmethod
    def order(self, a: Numbers, b: Numbers) -> Steps[tuple[Numbers, Numbers]]:
        """Return the lesser and the greater of each pair."""

    @abstractmethod
    def add(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        """Return the sums, which are one bit wider."""

    @abstractmethod
    def flip(self, x: Numbers) -> Numbers:
        """Invert every bit, which gives 2^bits − 1 − x and so reverses the order."""

    @abstractmethod
    def join(self, high: Numbers, low: Numbers) -> Numbers:
        """Return high·2^low.bits + low. The two may differ in width."""

    @abstractmethod
    def low(self, x: Numbers, bits: int) -> Steps[Numbers]:
        """Return x mod 2^bits."""

    @abstractmethod
    def rebased(self, x: Numbers, source: Width, target: Width) -> Numbers:
        """Hold the same values in another width, which they must fit."""

    @abstractmethod
    def reveal(self, x: Numbers, bits: int | None = None) -> Steps[list[int]]:
        """Show the client x, or only x mod 2^bits. The server gets an empty list."""

    def least(self, a: Numbers, b: Numbers) -> Steps[Numbers]:
        """Return the lesser of each pair."""
        lesser, _ = yield from self.order(a, b)
        return lesser

    def is_negative(self, x: Numbers) -> Steps[Numbers]:
        """Return the sign bits of signed values, which are held with 2^(bits − 1) added."""
        zeros = self.from_server(np.full(len(x), 2 ** (x.bits - 1)), len(x), x.bits)
        return self.less(x, zeros)


def checked(values: Known, count: int, bits: int) -> np.ndarray:
    """Return a party's own numbers as a flat array, or refuse them if they are not as stated."""
    complaint = f"expected {count} whole numbers from 0 to 2^{bits} − 1"
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        numbers = values.ravel()
    else:
        given = np.array([] if values is None else values, object)
        try:
            numbers = np.array([operator.index(number) for number in given.flat], object)
        except TypeError:
            raise UsageError(complaint) from None
    if len(numbers) != count or int(numbers.min(initial=0)) < 0 or int(numbers.max(initial=0)) >= 2**bits:
        raise UsageError(complaint)
    return numbers

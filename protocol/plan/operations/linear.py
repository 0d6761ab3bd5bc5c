"""Sums with public coefficients, which each party can work out on its own share."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..node import Node, Operation, Shape


class Term(NamedTuple):
    """One term of a sum: result[targets] += factors · operand[sources].

    The arrays are flattened, and None stands for every position in order.
    """

    operand: int
    """The number of the node that it reads."""
    sources: np.ndarray | None = None
    factors: np.ndarray | int = 1
    targets: np.ndarray | None = None

    @property
    def is_scaled(self) -> bool:
        """Whether it has factors other than a plain 1."""
        return isinstance(self.factors, np.ndarray) or self.factors != 1

    def apply(self, values: np.ndarray, result: np.ndarray) -> None:
        """Add the term to `result`. Both arrays have a row for each input of a batch."""
        part = values if self.sources is None else values.take(self.sources, axis=1)
        if self.is_scaled:
            part = part * np.asarray(self.factors).astype(part.dtype)
        if self.targets is None:
            result += part
        else:
            # `np.add.at` is far quicker with one flat index than with a pair.
            starts = result.shape[1] * np.arange(len(result))[:, None]
            part = np.broadcast_to(part, (len(result), len(self.targets)))
            np.add.at(result.reshape(-1), (starts + self.targets).ravel(), part.ravel())

    def transposed(self) -> "Term":
        """Return the term of the transposed linear map, which leads from the result back to the operand."""
        return self._replace(sources=self.targets, targets=self.sources)


class Linear(Operation, frozen=True):
    """An operation that is, at least for some operands, a sum of terms."""

    abstract = True

    def is_sum(self, *operands: Any, **_: Any) -> bool:
        """Say whether it is such a sum for these operands, which are `Node`s."""
        return True

    def terms(self, result: Node, *operands: Any, **_: Any) -> list[Term]:
        """Return the terms whose sum is the result."""
        raise NotImplementedError


def positions(shape: Shape) -> np.ndarray:
    """Return each element's place in the flattened array."""
    return np.arange(math.prod(shape)).reshape(shape)


def broadcast_sources(shape: Shape, to: Shape) -> np.ndarray | None:
    """Return where each element of a broadcast array comes from, or None if nothing is repeated."""
    if math.prod(shape) == math.prod(to):
        return None
    return np.broadcast_to(positions(shape), to).ravel()

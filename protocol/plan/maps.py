"""The server's secret maps from a bounded integer vector to scores.

Each can be evaluated directly (`apply`), or as `constants` plus `weights` times the input's terms, which
is how the private engines use it; they read weights a column at a time. `bounds` gives each row's least
and greatest value over a box of inputs, in floating point so that an oversized model is seen, not wrapped.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct

from ...errors import UsageError

Range = tuple[np.ndarray, np.ndarray]


def check_integers(name: str, array: np.ndarray, *shape: int | None) -> None:
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
    if not (fits and array.size and np.can_cast(array.dtype, np.int64)):
        raise UsageError(f"the {name} cannot be {array.dtype} of shape {array.shape}")


def affine_bounds(weights: np.ndarray, offsets: np.ndarray, low: np.ndarray, high: np.ndarray) -> Range:
    centre = np.einsum("ij,j->i", weights, (low + high) / 2) + offsets
    sizes = np.c_[(high - low) / 2, np.maximum(-low, high)]
    radius, terms = np.concatenate([np.abs(block, dtype=float) @ sizes for block in _blocks(weights)]).T
    radius += slack(terms + np.abs(offsets, dtype=float))
    return centre - radius, centre + radius


def slack(terms: np.ndarray) -> np.ndarray:
    """Covers the rounding in a sum of terms this large. Below 2^32, where sums are exact, it is zero."""
    if terms.max() >= 2**62:
        raise UsageError("the model's sums do not fit 64 bits; lower --scale")
    return terms // 2**32


def _blocks(matrix: np.ndarray) -> list[np.ndarray]:
    """Runs of rows small enough that a widened copy of one stays in the cache."""
    step = max(1, (1 << 17) // matrix[0].size)
    return [matrix[start : start + step] for start in range(0, len(matrix), step)]


class Secret(Struct, frozen=True, eq=False, dict=True, forbid_unknown_fields=True):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Affine(Secret, frozen=True, tag="affine"):
    """matrix @ x + offsets."""

    matrix: np.ndarray
    offsets: np.ndarray

    def __post_init__(self) -> None:
        check_integers("weights", self.matrix, None, None)
        check_integers("offsets", self.offsets, len(self.matrix))

    def apply(self, x: np.ndarray) -> np.ndarray:
        return np.einsum("ij,j->i", self.matrix, x, dtype=np.int64) + self.offsets

    def constants(self) -> np.ndarray:
        return self.offsets.astype(np.int64)

    @cached_property
    def weights(self) -> np.ndarray:
        return np.asfortranarray(self.matrix)

    def bounds(self, low: np.ndarray, high: np.ndarray) -> Range:
        return affine_bounds(self.matrix, self.offsets, low, high)


class Euclidean(Secret, frozen=True, tag="euclidean"):
    """‖y − x‖² for each row y of the matrix. Its affine part, ‖y‖² − 2·y·x, leaves out ‖x‖²."""

    matrix: np.ndarray

    def __post_init__(self) -> None:
        check_integers("gallery", self.matrix, None, None)

    def apply(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [np.square(block - x.astype(np.int64)).sum(axis=1) for block in _blocks(self.matrix)]
        )

    def constants(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.matrix, self.matrix, dtype=np.int64)

    @cached_property
    def weights(self) -> np.ndarray:
        return np.multiply(
            self.matrix, -2, dtype=np.int64 if self.matrix.itemsize > 1 else np.int16, order="F"
        )

    def bounds(self, low: np.ndarray, high: np.ndarray) -> Range:
        """Of the affine part."""
        norms = np.einsum("ij,ij->i", self.matrix, self.matrix, dtype=float)
        return affine_bounds(self.matrix, norms, -2 * high, -2 * low)

    def farthest(self, low: np.ndarray, high: np.ndarray) -> float:
        most = max(np.square(np.maximum(y - low, high - y)).sum(axis=1).max() for y in _blocks(self.matrix))
        return float(most + slack(most))


class Manhattan(Secret, frozen=True, tag="manhattan"):
    """Σ|x − g| for each row g, as Σ g + Σ_v [x > v]·(1 − 2·[g > v])."""

    matrix: np.ndarray
    levels: int

    def __post_init__(self) -> None:
        check_integers("gallery", self.matrix, None, None)
        if self.matrix.min() < 0 or self.matrix.max() >= self.levels:
            raise UsageError(f"a gallery value lies outside the declared range, 0 to {self.levels - 1}")

    def apply(self, x: np.ndarray) -> np.ndarray:
        narrow = x.astype(np.min_scalar_type(-self.levels))
        return np.concatenate([np.abs(block - narrow).sum(axis=1) for block in _blocks(self.matrix)])

    def constants(self) -> np.ndarray:
        return self.matrix.sum(axis=1, dtype=np.int64)

    @cached_property
    def weights(self) -> np.ndarray:
        above = (
            np.ascontiguousarray(self.matrix.T)[:, None]
            > np.arange(self.levels - 1, dtype=np.uint16)[:, None]
        )
        return (1 - 2 * above.view(np.int8)).reshape(-1, len(self.matrix)).T

    def bounds(self, low: np.ndarray, high: np.ndarray) -> Range:
        return np.zeros(1), np.array([self.matrix.shape[1] * (self.levels - 1.0)])


class Additive(Secret, frozen=True, tag="additive"):
    """offsets + Σ_i Σ_v matrix[row, i, v]·[x_i > v]: any sum of functions of one input each."""

    matrix: np.ndarray
    offsets: np.ndarray

    def __post_init__(self) -> None:
        check_integers("steps", self.matrix, None, None, None)
        check_integers("offsets", self.offsets, len(self.matrix))

    @property
    def levels(self) -> int:
        return self.matrix.shape[2] + 1

    def apply(self, x: np.ndarray) -> np.ndarray:
        above = x[:, None] > np.arange(self.levels - 1)
        return self.matrix[:, above].sum(axis=1, dtype=np.int64) + self.offsets

    def constants(self) -> np.ndarray:
        return self.offsets.astype(np.int64)

    @cached_property
    def weights(self) -> np.ndarray:
        return np.asfortranarray(self.matrix.reshape(len(self.matrix), -1))

    def bounds(self, low: np.ndarray, high: np.ndarray) -> Range:
        terms = self.weights.shape[1]
        return affine_bounds(self.weights, self.offsets, np.zeros(terms), np.ones(terms))


Map = Affine | Euclidean | Manhattan | Additive

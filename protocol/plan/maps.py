"""The parts from which `Plan(...)` assembles a classifier: maps from a vector to scores, and selections."""

import numpy as np
from msgspec import Struct

from ...errors import UsageError
from .node import Public


def check_integers(name: str, array: np.ndarray, *shape: int | None) -> None:
    """Refuse all but an array of integers of this shape, in which None stands for any length."""
    if not isinstance(array, np.ndarray):
        raise UsageError(f"the {name} must be a NumPy array")
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if not fits or array.size == 0 or not np.can_cast(array.dtype, np.int64):
        raise UsageError(f"the {name} cannot be {array.dtype} of shape {array.shape}")


class Secret(Struct, frozen=True, eq=False, dict=True, forbid_unknown_fields=True):
    """A record of the server's. Its repr shows none of its values."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Affine(Secret, frozen=True, tag="affine"):
    """The scores matrix @ x + offsets."""

    matrix: np.ndarray
    offsets: np.ndarray

    def __post_init__(self) -> None:
        check_integers("weights", self.matrix, None, None)
        check_integers("offsets", self.offsets, len(self.matrix))


class Euclidean(Secret, frozen=True, tag="euclidean"):
    """The squared distance from x to each row of the matrix."""

    matrix: np.ndarray

    def __post_init__(self) -> None:
        check_integers("gallery", self.matrix, None, None)


class Manhattan(Secret, frozen=True, tag="manhattan"):
    """The L1 distance from x to each row of the matrix, whose values are below `levels`."""

    matrix: np.ndarray
    levels: int

    def __post_init__(self) -> None:
        check_integers("gallery", self.matrix, None, None)
        if self.matrix.min() < 0 or self.matrix.max() >= self.levels:
            raise UsageError(f"a gallery value lies outside the declared range, 0 to {self.levels - 1}")


class Additive(Secret, frozen=True, tag="additive"):
    """The scores offsets + Σ_i Σ_v matrix[row, i, v]·[x_i > v]: any sum of functions of one input each."""

    matrix: np.ndarray
    offsets: np.ndarray

    def __post_init__(self) -> None:
        check_integers("steps", self.matrix, None, None, None)
        check_integers("offsets", self.offsets, len(self.matrix))

    @property
    def levels(self) -> int:
        """How many values each element of the input can take."""
        return self.matrix.shape[2] + 1


class Table(Secret, frozen=True):
    """A look-up that turns each score s into entries[row, clip(s >> shift, 0, size − 1)].

    `entries` has one row for each score, or one for all. A row's size is a power of two, and no entry is
    negative. The affine map `combine` is applied to the results.
    """

    shift: int
    entries: np.ndarray
    combine: Affine

    def __post_init__(self) -> None:
        check_integers("table", self.entries, None, None)
        if self.entries.shape[1].bit_count() != 1 or self.entries.min() < 0:
            raise UsageError("a table's rows must have a power of two of entries, and none may be negative")


class Vote(Public, frozen=True, tag="vote"):
    """The commonest class among the k least (score, class) pairs; a tie goes to the lowest class.

    With `rejects` (and k = 1), the last class is the answer when no score is within the plan's threshold.
    """

    classes: int
    k: int = 1
    rejects: bool = False


class Pairwise(Public, frozen=True, tag="pairwise"):
    """The class with most wins. The score for i < j, in row-major order, is a win for i if it is ≥ 0."""

    classes: int


class Values(Public, frozen=True, tag="values"):
    """The scores themselves."""


class WeightedMean(Public, frozen=True, tag="weighted-mean"):
    """The targets of the k least (distance, targets) rows, averaged with weights 1/distance."""

    k: int
    targets: int
    target_bits: int


Scores = Affine | Euclidean | Manhattan | Additive
Selection = Vote | Pairwise | Values | WeightedMean

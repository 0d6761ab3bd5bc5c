"""The public shape of a plan: all that a client learns of it, and all that message sizes depend on."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import ArrayLike

from ...errors import UsageError

MAX_BITS = 60
MAX_CLASSES = 1 << 12
MAX_INPUT_BITS = 1 << 22
MAX_LEVELS = 1 << 16
MAX_NEIGHBOURS = 128
MAX_ROWS = 1 << 20
MAX_TABLE_BITS = 12
MAX_TARGETS = 16

Bits = Annotated[int, Meta(ge=1, le=MAX_BITS)]
Answer = tuple[int, ...]
"""One class index, or one integer for each target."""


class Public(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Stage(Public, frozen=True):
    """An affine map's outputs: how many, and a width that holds them for every valid input."""

    rows: Annotated[int, Meta(ge=1, le=MAX_ROWS)]
    bits: Bits


class TableShape(Public, frozen=True):
    """A look-up of each score in a table of 2^index_bits entries, and the map that follows it."""

    shift: Annotated[int, Meta(ge=0, lt=MAX_BITS)]
    index_bits: Annotated[int, Meta(ge=1, le=MAX_TABLE_BITS)]
    entry_bits: Bits
    combined: Stage


class Vote(Public, frozen=True, tag="vote"):
    """The commonest class among the k least (score, class) pairs; a tie goes to the lowest class.

    With `rejects` (k = 1), the last class is the answer when no score is within the plan's threshold.
    """

    classes: Annotated[int, Meta(ge=1, le=MAX_CLASSES)]
    k: Annotated[int, Meta(ge=1, le=MAX_NEIGHBOURS)] = 1
    rejects: bool = False


class Pairwise(Public, frozen=True, tag="pairwise"):
    """One score for each pair i < j, in row-major order. It votes for i if it is ≥ 0, else for j."""

    classes: Annotated[int, Meta(ge=2, le=MAX_CLASSES)]


class Values(Public, frozen=True, tag="values"):
    """The scores themselves."""


class WeightedMean(Public, frozen=True, tag="weighted-mean"):
    """The targets of the k least (distance, targets) rows, averaged with weights 1/distance."""

    k: Annotated[int, Meta(ge=1, le=MAX_NEIGHBOURS)]
    targets: Annotated[int, Meta(ge=1, le=MAX_TARGETS)]
    target_bits: Annotated[int, Meta(ge=1, le=16)]


Selection = Vote | Pairwise | Values | WeightedMean


class Code(Public, frozen=True):
    """The client's vector: `inputs` integers below `levels`, and how the first map reads them."""

    inputs: Annotated[int, Meta(ge=1, le=MAX_INPUT_BITS)]
    levels: Annotated[int, Meta(ge=2, le=MAX_LEVELS)]
    thermometer: bool = False

    @property
    def bits_per_input(self) -> int:
        return self.levels - 1 if self.thermometer else (self.levels - 1).bit_length()

    @property
    def terms(self) -> int:
        """How many numbers the first map is affine in."""
        return self.inputs * (self.levels - 1) if self.thermometer else self.inputs

    def checked(self, vector: ArrayLike) -> np.ndarray:
        values = np.asarray(vector)
        if values.shape != (self.inputs,):
            raise UsageError(f"the model takes {self.inputs} values, not an array of shape {values.shape}")
        if values.dtype.kind not in "biu" and not all(hasattr(v, "__index__") for v in values):
            raise UsageError("the model takes integers")
        if values.min() < 0 or values.max() >= self.levels:
            raise UsageError(f"an input value lies outside the model's range, 0 to {self.levels - 1}")
        return values.astype(np.int64)

    def expand(self, vector: np.ndarray) -> np.ndarray:
        """The terms: the vector itself, or [x > v] for each input x and each level v but the last."""
        return (vector[:, None] > np.arange(self.levels - 1)).ravel() if self.thermometer else vector


class Spec(Public, frozen=True):
    code: Code
    scores: Stage
    selection: Selection
    projection: Stage | None = None
    euclidean: bool = False
    table: TableShape | None = None

    def __post_init__(self) -> None:
        rows, selection = self.last.rows, self.selection
        if self.code.inputs * self.code.bits_per_input > MAX_INPUT_BITS:
            raise UsageError(
                f"the input is over the limit of {MAX_INPUT_BITS:,} bits; lower --levels or --size"
            )
        if isinstance(selection, Vote | WeightedMean) and selection.k > rows:
            raise UsageError(f"k = {selection.k} is above the gallery's size, {rows}")
        if isinstance(selection, Vote) and selection.rejects and selection.k > 1:
            raise UsageError("a distance threshold needs k = 1")
        if isinstance(selection, Pairwise) and 2 * rows != selection.classes * (selection.classes - 1):
            raise UsageError(f"{rows} scores are not one for each pair of {selection.classes} classes")
        if self.table and not isinstance(selection, Pairwise | Values):
            raise UsageError("a table look-up leads to pairwise votes or to values")
        if self.code.thermometer and (self.projection or self.euclidean):
            raise UsageError("a thermometer code cannot be projected or squared")

    @property
    def first(self) -> Stage:
        return self.projection or self.scores

    @property
    def last(self) -> Stage:
        return self.table.combined if self.table else self.scores

    @property
    def classes(self) -> int:
        """How many classes the answer chooses from, or 0 if it is a row of values."""
        return self.selection.classes if isinstance(self.selection, Vote | Pairwise) else 0

    @property
    def answer_length(self) -> int:
        if isinstance(self.selection, WeightedMean):
            return self.selection.targets
        return 1 if self.classes else self.last.rows

    def gives(self, *, classes: int, values: int) -> bool:
        """Whether an answer can be read as one of so many classes, or as so many values."""
        return (classes, values) == (self.classes, 0 if self.classes else self.answer_length)

    @property
    def signed(self) -> bool:
        return is_signed(self.selection)

    @property
    def needs_norm(self) -> bool:
        """Whether the answer depends on ‖Ω‖², which is the same in every squared distance."""
        return self.euclidean and not only_ranks(self.selection)


def is_signed(selection: Selection) -> bool:
    """Signed scores of b bits travel with 2^(b − 1) added, so that engines see no negative number."""
    return isinstance(selection, Pairwise | Values)


def only_ranks(selection: Selection) -> bool:
    return isinstance(selection, Vote) and not selection.rejects


def class_bits(classes: int) -> int:
    return max(1, (classes - 1).bit_length())

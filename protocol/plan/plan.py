"""A trained model as integers. Evaluating it here is the `plain` suite; every other suite equals it.

    input → [projection] → scores → [table look-up → affine map] → selection → answer

Widths come from the worst case over all valid inputs, so nothing can wrap.
"""

from functools import cached_property
from itertools import combinations
from numbers import Number

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from ...errors import UsageError
from .maps import (
    Additive,
    Affine,
    Euclidean,
    Manhattan,
    Map,
    Range,
    Secret,
    affine_bounds,
    check_integers,
    slack,
)
from .spec import (
    MAX_BITS,
    Answer,
    Code,
    Pairwise,
    Selection,
    Spec,
    Stage,
    TableShape,
    Values,
    Vote,
    WeightedMean,
    is_signed,
    only_ranks,
)

MOST_TO_COMPOSE = 1 << 22


class Table(Secret, frozen=True):
    """Score s becomes entries[row, clip(s >> shift, 0, size − 1)], and `combine` maps the results.

    `entries` are not negative, a power of two to a row, in one row for each score or one for all.
    """

    shift: int
    entries: np.ndarray
    combine: Affine

    def __post_init__(self) -> None:
        check_integers("table", self.entries, None, None)
        if self.entries.shape[1].bit_count() != 1 or self.entries.min() < 0:
            raise UsageError("a table has a power of two of entries to a row, none negative")

    def apply(self, scores: np.ndarray) -> np.ndarray:
        index = np.clip(scores >> self.shift, 0, self.entries.shape[1] - 1)
        entries = self.entries[np.arange(len(index)) % len(self.entries), index]
        return self.combine.apply(entries.astype(np.int64))


class Plan(Secret, frozen=True):
    """`tags` has a row for each score: its class under `Vote`, its targets under `WeightedMean`."""

    levels: int
    scores: Map
    selection: Selection
    projection: Affine | None = None
    table: Table | None = None
    tags: np.ndarray = np.zeros(0, np.uint8)
    threshold: int = 0

    def __post_init__(self) -> None:
        for struct in filter(None, (self, self.scores, self.selection, self.table)):
            _make_whole(struct)
        self._check_shapes()
        try:
            msgspec.convert(msgspec.to_builtins(self.spec), Spec)
        except msgspec.ValidationError as error:
            raise UsageError(f"the model is past a limit: {error}") from None

    def evaluate(self, vector: ArrayLike) -> Answer:
        x = self.spec.code.checked(vector)
        scores = self.scores.apply(self.projection.apply(x) if self.projection else x)
        if self.table:
            scores = self.table.apply(scores)
        match self.selection:
            case Vote(classes, k, rejects):
                if rejects and scores.min() > self.threshold:
                    return (classes - 1,)
                return (int(np.bincount(self.tags[np.lexsort((self.tags, scores))[:k]]).argmax()),)
            case Pairwise(classes):
                first, second = np.array(list(combinations(range(classes), 2))).T
                return (int(np.bincount(np.where(scores >= 0, first, second)).argmax()),)
            case Values():
                return tuple(scores.tolist())
            case WeightedMean(k, _, target_bits):
                nearest = np.lexsort((*self.tags.T[::-1], scores))[:k]
                distances, one = scores[nearest].tolist(), 1 << (self.spec.scores.bits + target_bits)
                weights = [int(d == 0) if 0 in distances else one // d for d in distances]
                totals = np.array(weights, object) @ self.tags[nearest].astype(object)
                return tuple(total // sum(weights) for total in totals)

    @cached_property
    def spec(self) -> Spec:
        first = self.projection or self.scores
        thermometer = isinstance(first, Manhattan | Additive)
        projection = self.projection and _stage("projection", self.projection, self._box)
        return Spec(
            Code(first.matrix.shape[1], self.levels, thermometer),
            Stage(len(self.scores.matrix), self._score_bits()),
            self.selection,
            projection,
            isinstance(self.scores, Euclidean),
            self.table and _table_shape(self.table),
        )

    @cached_property
    def score_offsets(self) -> np.ndarray:
        """The scores' constant terms, moved so that a private engine meets no negative score."""
        if is_signed(self.selection):
            return self.scores.constants() + (1 << (self.spec.scores.bits - 1))
        return self.scores.constants() - self._floor

    @property
    def first_map(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and offsets that a private engine applies to the client's terms."""
        if self.projection:
            return self.projection.weights, self.projection.constants()
        return self.scores.weights, self.score_offsets

    @property
    def _box(self) -> Range:
        """The least and greatest value of each input."""
        inputs = (self.projection or self.scores).matrix.shape[1]
        return np.zeros(inputs), np.full(inputs, self.levels - 1.0)

    @cached_property
    def _score_box(self) -> Range:
        return self.projection.bounds(*self._box) if self.projection else self._box

    @cached_property
    def _score_bounds(self) -> Range:
        least, greatest = self.scores.bounds(*self._score_box)
        if not self.projection or len(least) * self.projection.matrix.size > MOST_TO_COMPOSE:
            return least, greatest
        # No input reaches the corners of the projection's box, so bounding both maps as one saves bits.
        outer, inner = self.scores.weights.astype(float), self.projection.matrix
        offsets, constants = self.projection.offsets.astype(float), self.scores.constants().astype(float)
        low, high = affine_bounds(outer @ inner, outer @ offsets + constants, *self._box)
        rounding = slack(
            abs(outer) @ (np.abs(inner, dtype=float) @ self._box[1] + abs(offsets)) + abs(constants)
        )
        return low - rounding, high + rounding

    @property
    def _floor(self) -> int:
        """Where only the order matters, scores are counted from the least of all."""
        return int(np.floor(self._score_bounds[0].min())) if only_ranks(self.selection) else 0

    def _score_bits(self) -> int:
        least, greatest = self._score_bounds
        span = (greatest - least).max()
        if isinstance(self.scores, Euclidean):
            farthest = self.scores.farthest(*self._score_box)
            _width("squared distance", farthest)
            if not only_ranks(self.selection):
                least, greatest = np.zeros(1), np.array([farthest])
        _width("score", max(-least.min(), greatest.max()))
        if is_signed(self.selection):
            return _width("score", span, _signed_size(least, greatest))
        if least.min() < self._floor:
            raise UsageError("a threshold or a weighted mean needs scores that are never negative")
        return _width("score", span, greatest.max() - self._floor)

    def _check_shapes(self) -> None:
        rows, columns = self.scores.matrix.shape[:2]
        if not 2 <= self.levels <= 1 << 16 or getattr(self.scores, "levels", self.levels) != self.levels:
            raise UsageError(f"the scores cannot take {self.levels} levels; change --levels")
        if self.projection and (len(self.projection.matrix) != columns or hasattr(self.scores, "levels")):
            raise UsageError("the scores do not fit the projection")
        if self.table and (
            len(self.table.entries) not in (1, rows) or self.table.combine.matrix.shape[1] != rows
        ):
            raise UsageError("the table does not fit the scores")
        match self.selection:
            case Vote(classes, _, rejects):
                shape, limit = (rows,), classes - rejects
            case WeightedMean(_, targets, target_bits):
                shape, limit = (rows, targets), 1 << min(target_bits, MAX_BITS)
            case _:
                return
        check_integers("tags", self.tags, *shape)
        if self.tags.min() < 0 or self.tags.max() >= limit or self.threshold < 0:
            raise UsageError("a class, target or threshold lies outside its declared range")


def _make_whole(struct: msgspec.Struct) -> None:
    """A numpy integer among the settings would bring its own width, and wrap."""
    for name, value in msgspec.structs.asdict(struct).items():
        if isinstance(value, Number) and not isinstance(value, int):
            if not hasattr(value, "__index__"):
                raise UsageError(f"{name} must be a whole number")
            msgspec.structs.force_setattr(struct, name, int(value))  # pyright: ignore[reportArgumentType]


def _width(name: str, *sizes: float) -> int:
    """The bits that hold every size, rounded up to a multiple of 4 to say less about the model."""
    bits = -(-int(max(*sizes, 1)).bit_length() // 4) * 4
    if bits > MAX_BITS:
        raise UsageError(
            f"the worst-case {name} needs {bits} bits and the limit is {MAX_BITS}; lower --scale"
        )
    return bits


def _signed_size(least: np.ndarray, greatest: np.ndarray) -> float:
    return 2 * max(-least.min() - 1, greatest.max()) + 1


def _stage(name: str, affine: Affine, box: Range) -> Stage:
    return Stage(len(affine.matrix), _width(name, _signed_size(*affine.bounds(*box))))


def _table_shape(table: Table) -> TableShape:
    columns, largest = table.combine.matrix.shape[1], float(table.entries.max())
    combined = _stage("kernel sum", table.combine, (np.zeros(columns), np.full(columns, largest)))
    index_bits = table.entries.shape[1].bit_length() - 1
    return TableShape(table.shift, index_bits, _width("table entry", largest), combined)

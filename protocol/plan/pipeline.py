"""The usual shape of a classifier, written over the same operations as any traced function.

input → [projection] → scores → [table look-up → affine map] → selection → answer
"""

from typing import Any

import numpy as np

from ...arithmetic import ceil_div
from ...errors import UsageError
from .maps import (
    Additive,
    Affine,
    Euclidean,
    Manhattan,
    Pairwise,
    Scores,
    Secret,
    Selection,
    Table,
    Values,
    Vote,
    WeightedMean,
    check_integers,
)
from .node import Input, require
from .operations.indexing import Lookup
from .operations.logic import maximum, minimum
from .operations.maps import MAX_LEVELS, Distances, Thermometer, affine, manhattan, squared_distances
from .operations.selections import NearestMean, PairwiseVote, vote
from .value import Value, apply, phase, public


class Pipeline(Secret, frozen=True):
    """The arguments of `Plan(...)`. Model files of format 1 store exactly these."""

    levels: int
    scores: Scores
    selection: Selection
    projection: Affine | None = None
    table: Table | None = None
    tags: np.ndarray = np.zeros(0, np.uint8)
    threshold: int = 0

    def record(self) -> tuple[Value, Value]:
        """Build the graph, and return its input and its result."""
        levels = _whole("levels", self.levels)
        fits = 2 <= levels <= MAX_LEVELS and getattr(self.scores, "levels", levels) == levels
        require(fits, f"the scores cannot take {levels} levels; change --levels")
        first_map = self.scores if self.projection is None else self.projection
        x = Value(Input((first_map.matrix.shape[1],), 0, levels - 1))
        scores = self._scores(x, levels)
        if self.table is not None:
            fits = isinstance(self.selection, Pairwise | Values)
            require(fits, "a table leads to pairwise votes or to values")
            scores = _looked_up(scores, self.table)
        return x, self._selected(scores)

    def _scores(self, x: Value, levels: int) -> Value:
        if self.projection is not None:
            takes_projection = isinstance(self.scores, Affine | Euclidean)
            lengths_agree = len(self.projection.matrix) == self.scores.matrix.shape[1]
            require(takes_projection and lengths_agree, "the scores do not fit the projection")
            x = affine(x, self.projection.matrix, self.projection.offsets)
        match self.scores:
            case Affine(matrix, offsets):
                return affine(x, matrix, offsets)
            case Euclidean(gallery):
                return squared_distances(gallery, x)
            case Manhattan(gallery):
                return manhattan(gallery, x, levels)
            case Additive(steps, offsets):
                return affine(apply(Thermometer(levels), x), steps.reshape(len(steps), -1), offsets)

    def _selected(self, scores: Value) -> Value:
        match self.selection:
            case Vote(classes, k, rejects):
                check_integers("tags", self.tags, len(scores))
                threshold = _whole("threshold", self.threshold)
                require(threshold >= 0, "the threshold lies outside its declared range")
                classes, k = _whole("classes", classes), _whole("k", k)
                return vote(scores, self.tags, k, classes=classes, threshold=threshold if rejects else None)
            case Pairwise(classes):
                return apply(PairwiseVote(_whole("classes", classes)), scores)
            case WeightedMean(k, targets, target_bits):
                check_integers("tags", self.tags, len(scores), targets)
                target_bits = _whole("target_bits", target_bits)
                mean = NearestMean(_whole("k", k), target_bits, _distance_bits(scores) + target_bits)
                return apply(mean, scores, self.tags)
            case Values():
                return scores


def _looked_up(scores: Value, table: Table) -> Value:
    rows = len(scores)
    fits = len(table.entries) in (1, rows) and table.combine.matrix.shape[1] == rows
    require(fits, "the table does not fit the scores")
    index = scores >> _whole("shift", table.shift)
    if index.least < 0:
        index = maximum(index, public(0))
    entries = apply(Lookup(), table.entries, minimum(index, public(table.entries.shape[1] - 1)))
    with phase("kernel-sum"):
        return affine(entries, table.combine.matrix, table.combine.offsets)


def _distance_bits(distances: Value) -> int:
    """Choose a weighted mean's precision. Stored models' answers depend on this rule, so it cannot change."""
    linear = distances.operands[0] if isinstance(distances.operation, Distances) else distances
    largest = max(distances.greatest, int((linear.high - linear.low).max()), 1)
    return 4 * ceil_div(largest.bit_length(), 4)


def _whole(name: str, number: Any) -> int:
    """Return the number as Python's own integer. One of NumPy's would bring its width along, and wrap."""
    if not hasattr(number, "__index__"):
        raise UsageError(f"{name} must be a whole number")
    return int(number)

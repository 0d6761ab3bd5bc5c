"""Operations that rank the elements of the last axis: extremes, sorting and votes."""

import math
import operator
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from ..node import MAX_BITS, MAX_ROWS, Bounds, Node, Operation, Shape, index_bits, require
from ..sorting_network import network_size
from ..value import Value, apply, as_value, implements, plain_if_known
from ..work import Comparisons, Work
from .layout import along, broadcast_to, concatenate, moveaxis, with_axis

MAX_CLASSES = 1 << 12
MAX_NEIGHBOURS = 128
MAX_TARGETS = 16

Classes = Annotated[int, Meta(ge=1, le=MAX_CLASSES)]
Neighbours = Annotated[int, Meta(ge=1, le=MAX_NEIGHBOURS)]


class Ranking(Operation, frozen=True):
    """An operation that compares the elements along the last axis of its first operand."""

    abstract = True
    in_one_pass = False

    def result_shape(self, *shapes: Any, **_: Any) -> Shape:
        (shape,) = shapes
        require(shape, "a single number has no axis to reduce")
        require(shape[-1] <= MAX_ROWS, f"the model is past a limit: it ranks over {MAX_ROWS:,} rows")
        return shape[:-1]


class Extreme(Ranking, frozen=True):
    """The least element, or the greatest."""

    greatest: bool

    @property
    def name(self) -> str:
        return "max" if self.greatest else "min"

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.max(axis=-1) if self.greatest else x.min(axis=-1)

    def cost(self, result: Node, x: Node) -> Work:
        return Work(_tournament(result.size, x.shape[-1], x.bits))


class Argmin(Ranking, frozen=True):
    """The position of the first least element, or of the first greatest."""

    greatest: bool

    @property
    def name(self) -> str:
        return "argmax" if self.greatest else "argmin"

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.argmax(axis=-1) if self.greatest else x.argmin(axis=-1)

    def fixed_range(self, shape: Shape) -> tuple[int, int]:
        return 0, shape[-1] - 1

    def cost(self, result: Node, x: Node) -> Work:
        return Work(_tournament(result.size, x.shape[-1], x.bits + index_bits(x.shape[-1])))


class ArgminLabel(Ranking, frozen=True):
    """The server's label at the position that `Argmin` gives. Labels travel with the keys, for no look-up."""

    constant_operands = (1,)
    greatest: bool

    @property
    def name(self) -> str:
        return Argmin(self.greatest).name

    def result_shape(self, x: Shape, labels: Shape) -> Shape:
        require(labels == x[-1:], "each score needs one label")
        return super().result_shape(x)

    def evaluate(self, x: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return labels[Argmin(self.greatest).evaluate(x)]

    def bounds(self, x: Value, labels: Value) -> Bounds:
        require(labels.least >= 0, "a label cannot be negative")
        return np.array(0), np.array(labels.greatest)

    def cost(self, result: Node, x: Node, labels: Node) -> Work:
        return Work(_tournament(result.size, x.shape[-1], x.bits + index_bits(x.shape[-1]) + result.bits))


class Sort(Ranking, frozen=True):
    """The k least elements in rising order, or their positions. Of equal elements, the first comes first."""

    k: Annotated[int, Meta(ge=1, le=MAX_ROWS)]
    positions: bool

    def result_shape(self, shape: Shape) -> Shape:
        leading = super().result_shape(shape)
        complaint = f"k = {self.k} is not between 1 and the number of scores, {shape[-1]}"
        require(1 <= self.k <= shape[-1], complaint)
        return (*leading, self.k)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return (np.argsort(x, kind="stable") if self.positions else np.sort(x))[..., : self.k]

    def fixed_range(self, shape: Shape) -> tuple[int, int] | None:
        return (0, shape[-1] - 1) if self.positions else None

    def cost(self, result: Node, x: Node) -> Work:
        bits = x.bits + result.bits if self.positions else x.bits
        return Work(_network(result.size // self.k, x.shape[-1], self.k, bits))


class NearestVote(Ranking, frozen=True):
    """The commonest label among the k least (score, label) pairs. A tied vote goes to the lowest label."""

    constant_operands = (1,)
    classes: Classes
    k: Neighbours

    @property
    def name(self) -> str:
        return "vote"

    def result_shape(self, scores: Shape, labels: Shape) -> Shape:
        leading = super().result_shape(scores)
        require(labels == scores[-1:], "each score needs one label")
        require(self.k <= scores[-1], f"k = {self.k} is above the gallery's size, {scores[-1]}")
        return leading

    def evaluate(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        def winner(row: np.ndarray) -> int:
            nearest = _least(self.k, row, labels.reshape(-1, 1))
            return int(np.bincount(labels[nearest]).argmax())

        return _for_each_row(winner, scores)

    def fixed_range(self, scores: Shape, labels: Shape) -> tuple[int, int]:
        return 0, self.classes - 1

    def bounds(self, scores: Value, labels: Value) -> Bounds:
        in_range = labels.least >= 0 and labels.greatest < self.classes
        require(in_range, "a class lies outside its declared range")
        return super().bounds(scores, labels)

    def cost(self, result: Node, scores: Node, labels: Node) -> Work:
        votes, k, label_bits = result.size, self.k, index_bits(self.classes)
        if k == 1:
            return Work(_tournament(votes, scores.shape[-1], scores.bits + label_bits))
        nearest = _network(votes, scores.shape[-1], k, scores.bits + label_bits)
        # These are the steps of `majority`, after the labels are cut from their keys a bit at a time.
        cutting = Comparisons(votes * k * label_bits, label_bits, in_circuit=False)
        pairs = Comparisons(votes * k * (k - 1), label_bits)
        count_bits = index_bits(2 * (k - 1)) + 1
        winner = _tournament(votes, k, count_bits + label_bits)
        return Work((*nearest, cutting, pairs, *winner), gates=votes * 4 * k * k)


class PairwiseVote(Ranking, frozen=True):
    """The class with the most wins.

    There is one score for each pair of classes i < j, in row-major order. It is a win for i if it is ≥ 0.
    """

    classes: Annotated[int, Meta(ge=2, le=MAX_CLASSES)]

    @property
    def name(self) -> str:
        return "vote"

    def result_shape(self, shape: Shape) -> Shape:
        complaint = f"the scores are not one for each pair of {self.classes} classes"
        require(shape[-1:] == (math.comb(self.classes, 2),), complaint)
        return super().result_shape(shape)

    def evaluate(self, scores: np.ndarray) -> np.ndarray:
        first, second = np.triu_indices(self.classes, 1)
        return _for_each_row(lambda row: np.bincount(np.where(row >= 0, first, second)).argmax(), scores)

    def fixed_range(self, shape: Shape) -> tuple[int, int]:
        return 0, self.classes - 1

    def cost(self, result: Node, scores: Node) -> Work:
        signs = Comparisons(scores.size, scores.bits, in_circuit=False)
        count_bits = (self.classes - 2).bit_length() + 1
        winner = _tournament(result.size, self.classes, count_bits + index_bits(self.classes))
        return Work((signs, *winner), gates=4 * scores.size)


class NearestMean(Ranking, frozen=True):
    """The targets of the k least (distance, targets) rows, averaged with weights ⌊2^precision / distance⌋.

    If any distance is zero, only those rows count.
    """

    constant_operands = (1,)
    k: Neighbours
    target_bits: Annotated[int, Meta(ge=1, le=16)]
    precision: Annotated[int, Meta(ge=1, le=MAX_BITS + 16)]

    @property
    def name(self) -> str:
        return "weighted-mean"

    def result_shape(self, distances: Shape, targets: Shape) -> Shape:
        leading = super().result_shape(distances)
        fits = targets[:-1] == distances[-1:] and targets[1] <= MAX_TARGETS
        require(fits, "each distance needs its targets")
        require(self.k <= distances[-1], f"k = {self.k} is above the gallery's size, {distances[-1]}")
        return (*leading, targets[1])

    def evaluate(self, distances: np.ndarray, targets: np.ndarray) -> np.ndarray:
        def mean(row: np.ndarray) -> list[int]:
            nearest = _least(self.k, row, targets)
            near = row[nearest].tolist()
            if 0 in near:
                weights = [1 if distance == 0 else 0 for distance in near]
            else:
                weights = [2**self.precision // distance for distance in near]
            totals = np.array(weights, object) @ targets[nearest].astype(object)
            return [total // sum(weights) for total in totals]

        return _for_each_row(mean, distances)

    def fixed_range(self, distances: Shape, targets: Shape) -> tuple[int, int]:
        return 0, (1 << self.target_bits) - 1

    def bounds(self, distances: Value, targets: Value) -> Bounds:
        require(distances.least >= 0, "a weighted mean needs scores that are never negative")
        require(distances.greatest < 1 << self.precision, "the weights are too coarse for these distances")
        top = (1 << self.target_bits) - 1
        require(targets.least >= 0 and targets.greatest <= top, "a target lies outside its declared range")
        return super().bounds(distances, targets)

    def cost(self, result: Node, distances: Node, targets: Node) -> Work:
        k, target_count, target_bits = self.k, targets.shape[1], self.target_bits
        weight_bits = self.precision + 1
        sum_bits = weight_bits + (k - 1).bit_length()
        # The gates of one weight, of one weight times one target, and of one target's final division.
        weight = weight_bits * (2 * distances.bits + 2) + distances.bits
        product = target_bits * weight_bits + target_bits * (sum_bits + target_bits) + sum_bits
        division = target_bits * (2 * sum_bits + 1)
        means = result.size // target_count
        nearest = _network(means, distances.shape[-1], k, distances.bits + target_count * target_bits)
        return Work(nearest, gates=means * (k * weight + target_count * (k * product + division)))


def _least(k: int, scores: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """Return the positions of the k least scores. Ties go by the scores' rows of tags, first column first."""
    # Only the scores up to the k-th least need sorting.
    candidates = np.flatnonzero(scores <= np.partition(scores, k - 1)[k - 1])
    # `lexsort` sorts by its last key first.
    order = np.lexsort((*reversed(tags[candidates].T), scores[candidates]))
    return candidates[order[:k]]


def _for_each_row(function: Callable[[np.ndarray], Any], x: np.ndarray) -> np.ndarray:
    results = np.array([function(row) for row in x.reshape(-1, x.shape[-1])], np.int64)
    return results.reshape(x.shape[:-1] + results.shape[1:])


def _tournament(groups: int, size: int, bits: int) -> tuple[Comparisons, ...]:
    """Return the comparisons that find the least of `size` keys, in each of so many groups."""
    levels = []
    while size > 1:
        levels.append(Comparisons(groups * (size // 2), bits, moved_bits=bits))
        size -= size // 2
    return tuple(levels)


def _network(groups: int, size: int, k: int, bits: int) -> tuple[Comparisons, ...]:
    """Return the comparisons that find the k least of `size` keys, in each of so many groups."""
    comparators, layers = network_size(size, k)
    return (Comparisons(groups * comparators, bits, moved_bits=bits, levels=layers),) if comparators else ()


def _implement_reduction(operation: Ranking, *functions: Any) -> None:
    @implements(*functions)
    def record(x: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
        boolean = x.boolean and isinstance(operation, Extreme)
        return along(x, axis, keepdims, lambda rows: apply(operation, rows, boolean=boolean))


_implement_reduction(Extreme(greatest=False), np.min, np.amin)
_implement_reduction(Extreme(greatest=True), np.max, np.amax)
_implement_reduction(Argmin(greatest=False), np.argmin)
_implement_reduction(Argmin(greatest=True), np.argmax)


def _implement_sort(function: Any, positions: bool) -> None:
    @implements(function)
    def record(
        x: Value, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
    ) -> Value:
        # The sort is always stable, which meets every `kind`.
        x, axis = with_axis(x, axis)
        operation = Sort(x.shape[axis], positions)
        rows = apply(operation, moveaxis(x, axis, -1), boolean=x.boolean and not positions)
        return moveaxis(rows, -1, axis)


_implement_sort(np.sort, positions=False)
_implement_sort(np.argsort, positions=True)


def top_k(scores: Any, k: int, *, positions: bool = False) -> Any:
    """Return the k least scores of the last axis in rising order, or with `positions` where they stand.

    Of equal scores, the first comes first. This costs far less than sorting them all.
    """
    return plain_if_known(apply(Sort(operator.index(k), positions), scores))


def vote(
    scores: Any, labels: Any, k: int = 1, *, classes: int | None = None, threshold: int | None = None
) -> Any:
    """Return the commonest of the server's `labels` among the k least scores of the last axis.

    Equal scores are ranked by label, and a tied vote goes to the lowest label. The number of `classes`
    is public; by default it is just enough. With a `threshold` (and k = 1) there is one more class, the
    last, which is the answer when every score is above it.
    """
    scores, labels, k = as_value(scores), as_value(labels), operator.index(k)
    require(labels.array is not None, "the labels of a vote are the server's")
    just_enough = labels.greatest + 1 if threshold is None else labels.greatest + 2
    classes = int(just_enough if classes is None else operator.index(classes))
    within_limits = 1 <= k <= MAX_NEIGHBOURS and 1 <= classes <= MAX_CLASSES
    require(within_limits, "the vote is past a limit on k or classes")
    if threshold is not None:
        require(k == 1, "a distance threshold needs k = 1")
        require(labels.greatest < classes - 1, "a class lies outside its declared range")
        # The threshold enters as one more neighbour, of the last class, which loses ties.
        limit = max(scores.least - 1, min(operator.index(threshold), scores.greatest))
        scores = concatenate([scores, broadcast_to(limit, (*scores.shape[:-1], 1))], -1)
        labels = concatenate([labels, [classes - 1]])
    return plain_if_known(apply(NearestVote(classes, k), scores, labels))

"""Rewrites a graph into a cheaper one with the same results.

Neighbouring linear steps become one matrix product, distances that are written out in NumPy are
recognised, thresholds are clipped, and scores that are only ranked lose what they all have in common.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...errors import UsageError
from .integers import TooWide
from .node import MAX_ROWS, index_bits
from .operations.arithmetic import Add, Margin, Multiply, Subtract, Sum
from .operations.indexing import Lookup
from .operations.layout import Reshape, reshape
from .operations.logic import Absolute, IsNegative
from .operations.maps import (
    AffineMap,
    Distances,
    EuclideanMap,
    SquaredNorm,
    affine,
    l1_distances,
    squared_distances,
    suits_thermometer,
    times,
)
from .operations.selections import Argmin, ArgminLabel, NearestVote, Sort
from .value import Value, apply, current_phase

LOAD_BITS = 288
"""The traffic, in bits, for one bit of a share to enter a circuit: a transfer and an AND gate."""


def in_order(results: Sequence[Value]) -> list[Value]:
    """Return every value that the results depend on, each after its operands."""
    # Values are told apart by `id`, here and below, because `==` on them records a comparison.
    ordered: dict[int, Value] = {}
    pending = [(value, False) for value in reversed(results)]
    while pending:
        value, operands_are_done = pending.pop()
        if operands_are_done:
            ordered.setdefault(id(value), value)
        elif id(value) not in ordered:
            pending.append((value, True))
            pending += [(operand, False) for operand in reversed(value.operands)]
    return list(ordered.values())


def folded(results: Sequence[Value]) -> list[Value]:
    """Return the results of the rewritten graph."""
    values = in_order(results)
    readers = Counter(map(id, results))
    for value in values:
        readers.update({id(operand) for operand in value.operands})
    compared = {id(value.operands[0]) for value in values if isinstance(value.operation, IsNegative)}

    folder, rewritten = _Folder(), dict[int, Value]()
    for value in values:
        is_shared = readers[id(value)] > 1
        token = current_phase.set(value.phase)
        try:
            current = _with_operands(value, tuple(rewritten[id(operand)] for operand in value.operands))
            rewritten[id(value)] = folder.fold(current, only_compared=id(value) in compared and not is_shared)
        except UsageError:
            # A rewrite loosened an operand's bounds too far. The graph as it was written is valid.
            return list(results)
        finally:
            current_phase.reset(token)
        if is_shared:
            folder.shared.add(id(rewritten[id(value)]))
    return [rewritten[id(result)] for result in results]


class _Scaled(NamedTuple):
    """A value that is x·scale + shift, for constants of which `scale` changes along the last axis only."""

    x: Value
    scale: np.ndarray
    shift: np.ndarray


class _Folder:
    """The rules. Each returns a replacement for a value, or None if it does not apply."""

    def __init__(self) -> None:
        self.shared: set[int] = set()
        """The values that have several readers. No reader absorbs one, as it would then be computed twice."""

    def fold(self, value: Value, *, only_compared: bool = False) -> Value:
        """Apply the first rule that fits. `only_compared` says that nothing but the value's sign is used."""
        rules = [
            self._scale_results,
            self._scale_inputs,
            self._compose,
            self._reshape_first,
            self._recognise_sum,
            self._carry_labels,
            self._rank,
        ]
        if only_compared:
            rules.insert(0, self._clip_threshold)
        for rule in rules:
            try:
                replacement = rule(value)
            except TooWide:
                continue
            if replacement is not None:
                return replacement
        return value

    def _can_absorb(self, value: Value, *kinds: type) -> bool:
        return type(value.operation) in kinds and id(value) not in self.shared

    def _clip_threshold(self, value: Value) -> Value | None:
        """Clip a secret threshold t to the public range of x, which keeps the sign of x − t or t − x."""
        if type(value.operation) is not Subtract:
            return None
        a, b = value.operands
        if b.is_hidden:
            low, high = a.public_range
            return apply(Margin(), a, b.constant.astype(np.int64).clip(low, high + 1))
        if a.is_hidden:
            low, high = b.public_range
            return apply(Margin(), a.constant.astype(np.int64).clip(low - 1, high), b)
        return None

    def _scale_results(self, value: Value) -> Value | None:
        """Rewrite (W·x + b)·s + t as (s·W)·x + (b·s + t)."""
        scaled = _as_scaled(value)
        if scaled is None or not self._can_absorb(scaled.x, AffineMap):
            return None
        product, scale, shift = scaled
        x, weights, offsets = product.operands
        if scale.size > 1 or scale.item() != 1:
            weights = weights.constant * scale.reshape(-1, 1)
        return _in_phase_of(product, affine(x, weights, offsets.low * scale + shift))

    def _scale_inputs(self, value: Value) -> Value | None:
        """Rewrite W·(x·s + t) + b as (W·s)·x + (W·t + b)."""
        if type(value.operation) is not AffineMap:
            return None
        operand, weights, offsets = value.operands
        scaled = _as_scaled(operand)
        if scaled is None or id(operand) in self.shared:
            return None
        x, scale, shift = scaled
        shifts = times(weights.constant, _along_last_axis(shift, x.shape[-1]))
        return self.fold(affine(x, weights.constant * scale.reshape(1, -1), shifts + offsets.low))

    def _compose(self, value: Value) -> Value | None:
        """Rewrite V·(W·x + b) + c as (V·W)·x + (V·b + c), if that sends less than two products and a load."""
        if type(value.operation) is not AffineMap or not self._can_absorb(value.operands[0], AffineMap):
            return None
        first, outer, outer_offsets = value.operands
        x, inner, inner_offsets = first.operands
        input_bits, first_bits, last_bits = (v.shape[-1] * v.public_width.bits for v in (x, first, value))
        if input_bits * last_bits > first_bits * (input_bits + LOAD_BITS + last_bits):
            return None
        weights = outer.constant.astype(np.int64) @ inner.constant
        offsets = times(outer.constant, _along_last_axis(inner_offsets.low, first.shape[-1]))
        return affine(x, weights, offsets + outer_offsets.low)

    def _reshape_first(self, value: Value) -> Value | None:
        """Rewrite (x − mean).ravel() as x.ravel() − mean.ravel(), which a product can then absorb."""
        if not isinstance(value.operation, Reshape):
            return None
        (inner,) = value.operands
        if not self._can_absorb(inner, Add, Subtract) or _as_scaled(inner) is None:
            return None
        operands = [x if x.array is None else np.broadcast_to(x.array, inner.shape) for x in inner.operands]
        return apply(inner.operation, *(reshape(operand, value.shape) for operand in operands))

    def _recognise_sum(self, value: Value) -> Value | None:
        """Recognise an L1 distance, a squared distance or norm, or a matrix product, written as a sum."""
        if type(value.operation) is not Sum:
            return None
        (terms,) = value.operands
        if self._can_absorb(terms, Absolute):
            difference = self._gallery_and_vector(terms.operands[0])
            if difference is not None and suits_thermometer(*difference):
                return l1_distances(*difference)
        elif self._can_absorb(terms, Multiply):
            x, factors = terms.operands
            if x is not factors:
                return self._weighted_sum(x, factors, terms.shape[-1], value.shape)
            difference = self._gallery_and_vector(x)
            return apply(SquaredNorm(), x) if difference is None else squared_distances(*difference)
        return None

    def _gallery_and_vector(self, difference: Value) -> tuple[Value, Value] | None:
        """Return the two sides of a difference between a constant matrix and one vector, in that order."""
        if not self._can_absorb(difference, Subtract):
            return None
        a, b = difference.operands
        gallery, x = (b, a) if a.array is None else (a, b)
        fits = gallery.array is not None and gallery.ndim == 2 and x.shape == gallery.shape[1:]
        return (gallery, x) if fits else None

    def _weighted_sum(self, x: Value, weights: Value, length: int, shape: tuple[int, ...]) -> Value | None:
        """Rewrite (x * weights).sum(axis=-1) as a matrix product, if either side is a single vector."""
        if weights.array is None or x.shape[-1:] != (length,) or min(x.ndim, weights.ndim) > 1:
            return None
        matrix = _along_last_axis(weights.array, length).reshape(-1, length)
        return reshape(self.fold(affine(x, matrix)), shape)

    def _carry_labels(self, value: Value) -> Value | None:
        """Rewrite labels[argmin(scores)] so that each label travels with its score, and needs no look-up."""
        if not isinstance(value.operation, Lookup) or not self._can_absorb(value.operands[1], Argmin):
            return None
        labels, position = value.operands
        (scores,) = position.operands
        has_one_for_each_score = labels.size == labels.shape[-1] == scores.shape[-1]
        if labels.array is None or labels.least < 0 or not has_one_for_each_score:
            return None
        # An engine's masks allow for this many bits below a score.
        if index_bits(labels.size) + labels.public_width.bits > index_bits(MAX_ROWS):
            return None
        assert isinstance(position.operation, Argmin)
        winner = apply(ArgminLabel(position.operation.greatest), scores, labels.array.ravel())
        return reshape(self.fold(_in_phase_of(position, winner)), value.shape)

    def _rank(self, value: Value) -> Value | None:
        """Drop ‖x‖² from scores of which only the order matters, and count them from their least value."""
        match value.operation:
            case Argmin(greatest) | ArgminLabel(greatest):
                seeks_least = not greatest
            case NearestVote() | Sort(positions=True):
                seeks_least = True
            case _:
                return None
        scores, *labels = value.operands
        if self._can_absorb(scores, Distances) and seeks_least:
            scores, operation = scores.operands[0], EuclideanMap(ranked=True)
        elif self._can_absorb(scores, AffineMap):
            operation = AffineMap()
        else:
            return None
        x, weights, offsets = scores.operands
        from_zero = _in_phase_of(scores, apply(operation, x, weights, offsets.low - scores.least))
        return apply(value.operation, from_zero, *labels)


def _with_operands(value: Value, operands: tuple[Value, ...]) -> Value:
    if all(new is old for new, old in zip(operands, value.operands, strict=True)):
        return value
    return Value(value.operation, operands)


def _as_scaled(value: Value) -> _Scaled | None:
    if type(value.operation) not in (Add, Subtract, Multiply):
        return None
    a, b = value.operands
    x, constant = (a, b) if a.array is None else (b, a)
    if constant.array is None or x.shape != value.shape:
        return None
    known, one, zero = constant.array.astype(np.int64), np.array(1), np.array(0)
    match value.operation:
        case Multiply():
            return _Scaled(x, known, zero) if known.ndim <= 1 else None
        case Subtract():
            return _Scaled(x, one, -known) if x is a else _Scaled(x, -one, known)
    return _Scaled(x, one, known)


def _along_last_axis(array: np.ndarray, length: int) -> np.ndarray:
    """Broadcast the array's last axis to `length`."""
    return np.broadcast_to(array, (*array.shape[:-1], length))


def _in_phase_of(original: Value, replacement: Value) -> Value:
    replacement.phase = original.phase
    return replacement

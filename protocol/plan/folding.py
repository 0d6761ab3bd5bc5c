"""Rewrites a graph into a cheaper one with the same results.

Neighbouring linear steps become one matrix product, distances that are spelled out in NumPy are
recognised, and scores that are only ranked lose what they all have in common.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from .node import MAX_ROWS, index_bits
from .operations.arithmetic import Add, Multiply, Subtract, Sum
from .operations.indexing import Lookup
from .operations.layout import Reshape, reshape
from .operations.logic import Absolute
from .operations.maps import (
    Affine,
    Distances,
    Euclidean,
    SquaredNorm,
    affine,
    l1_distances,
    squared_distances,
    suits_thermometer,
    times,
)
from .operations.selections import Argmin, ArgminLabel, NearestVote, Sort
from .value import TooWide, Value, apply, current_phase

LOAD_BITS = 288
"""The traffic, in bits, for one bit of a share to enter a circuit: a transfer and an AND gate."""


def in_order(results: Sequence[Value]) -> list[Value]:
    """Every value that the results depend on, each after its operands."""
    ordered: dict[int, Value] = {}
    pending = [(value, False) for value in reversed(results)]
    while pending:
        value, ready = pending.pop()
        if ready:
            ordered.setdefault(id(value), value)
        elif id(value) not in ordered:
            pending += [(value, True), *((operand, False) for operand in reversed(value.operands))]
    return list(ordered.values())


def folded(results: Sequence[Value]) -> list[Value]:
    """The results of the rewritten graph."""
    values = in_order(results)
    uses = Counter(id(operand) for value in values for operand in {id(x): x for x in value.operands}.values())
    uses.update(map(id, results))
    folder, new = _Folder(), dict[int, Value]()
    for value in values:
        token = current_phase.set(value.phase)
        try:
            operands = tuple(new[id(operand)] for operand in value.operands)
            unchanged = all(a is b for a, b in zip(operands, value.operands, strict=True))
            new[id(value)] = folder.fold(value if unchanged else Value(value.operation, operands))
        except TooWide:
            # A rewrite loosened an operand's bounds too far. The graph as it was written does fit.
            return list(results)
        finally:
            current_phase.reset(token)
        if uses[id(value)] > 1:
            folder.shared.add(id(new[id(value)]))
    return [new[id(result)] for result in results]


class _Folder:
    """Each rule gives a replacement, or None. No value is absorbed by just one of several readers."""

    def __init__(self) -> None:
        self.shared: set[int] = set()

    def fold(self, value: Value) -> Value:
        rules = self._scale_results, self._scale_inputs, self._compose, self._reshape_first
        for rule in (*rules, self._name_a_sum, self._carry_labels, self._rank):
            try:
                replacement = rule(value)
            except TooWide:
                continue
            if replacement is not None:
                return replacement
        return value

    def _is(self, value: Value, *kinds: type) -> bool:
        return type(value.operation) in kinds and id(value) not in self.shared

    def _scale_results(self, value: Value) -> Value | None:
        """(W·x + b)·s + t = (s·W)·x + (b·s + t)."""
        if not (parts := _as_scaled(value)) or not self._is(parts[0], Affine):
            return None
        product, scale, shift = parts
        x, weights, offsets = product.operands
        scaled = weights if scale.size == 1 and scale.item() == 1 else weights.constant * scale.reshape(-1, 1)
        return _in_phase_of(product, affine(x, scaled, offsets.low * scale + shift))

    def _scale_inputs(self, value: Value) -> Value | None:
        """W·(x·s + t) + b = (W·s)·x + (W·t + b)."""
        if type(value.operation) is not Affine or id(value.operands[0]) in self.shared:
            return None
        scaled, weights, offsets = value.operands
        if not (parts := _as_scaled(scaled)):
            return None
        x, scale, shift = parts
        shifts = times(weights.constant, np.broadcast_to(shift, (*shift.shape[:-1], x.shape[-1])))
        return self.fold(affine(x, weights.constant * scale.reshape(1, -1), shifts + offsets.low))

    def _compose(self, value: Value) -> Value | None:
        """V·(W·x + b) + c = (V·W)·x + (V·b + c), if that sends less than two products and a load."""
        if type(value.operation) is not Affine or not self._is(value.operands[0], Affine):
            return None
        first, outer, outer_offsets = value.operands
        x, inner, inner_offsets = first.operands
        input_bits, first_bits, last_bits = (v.shape[-1] * v.public_width.bits for v in (x, first, value))
        if input_bits * last_bits > first_bits * (input_bits + LOAD_BITS + last_bits):
            return None
        offsets = np.broadcast_to(inner_offsets.low, (*inner_offsets.shape[:-1], first.shape[-1]))
        weights = outer.constant.astype(np.int64) @ inner.constant
        return affine(x, weights, times(outer.constant, offsets) + outer_offsets.low)

    def _reshape_first(self, value: Value) -> Value | None:
        """(x − mean).ravel() = x.ravel() − mean.ravel(), which a product can then absorb."""
        if not isinstance(value.operation, Reshape) or not self._is(value.operands[0], Add, Subtract):
            return None
        inner = value.operands[0]
        if not _as_scaled(inner):
            return None
        operands = (
            reshape(x if x.array is None else np.broadcast_to(x.array, inner.shape), value.shape)
            for x in inner.operands
        )
        return apply(inner.operation, *operands)

    def _name_a_sum(self, value: Value) -> Value | None:
        """Sums of weights times values, of squares, and of squared or absolute differences from a gallery."""
        if type(value.operation) is not Sum or not self._is(terms := value.operands[0], Multiply, Absolute):
            return None
        first, last = terms.operands[0], terms.operands[-1]
        gallery_and_x = _gallery_and_vector(first) if self._is(first, Subtract) else None
        if isinstance(terms.operation, Absolute):
            return (
                l1_distances(*gallery_and_x) if gallery_and_x and suits_thermometer(*gallery_and_x) else None
            )
        if first is last:
            return squared_distances(*gallery_and_x) if gallery_and_x else apply(SquaredNorm(), first)
        if last.array is None or first.shape[-1:] != terms.shape[-1:] or min(first.ndim, last.ndim) > 1:
            return None
        weights = np.broadcast_to(last.array, (*last.shape[:-1], terms.shape[-1])).reshape(
            -1, terms.shape[-1]
        )
        return reshape(self.fold(affine(first, weights)), value.shape)

    def _carry_labels(self, value: Value) -> Value | None:
        """labels[argmin(scores)] needs no look-up."""
        if not isinstance(value.operation, Lookup) or not self._is(value.operands[1], Argmin):
            return None
        labels, position = value.operands
        scores = position.operands[0]
        if (
            labels.array is None
            or labels.least < 0
            or not labels.size == labels.shape[-1] == scores.shape[-1]
        ):
            return None
        if index_bits(labels.size) + labels.public_width.bits > index_bits(MAX_ROWS):
            return None
        assert isinstance(position.operation, Argmin)
        winner = apply(ArgminLabel(position.operation.greatest), scores, labels.array.ravel())
        return reshape(self.fold(_in_phase_of(position, winner)), value.shape)

    def _rank(self, value: Value) -> Value | None:
        """Where only their order matters, scores drop ‖x‖² and are counted from the least that can occur."""
        operation = value.operation
        if not (
            isinstance(operation, Argmin | ArgminLabel | NearestVote)
            or (isinstance(operation, Sort) and operation.positions)
        ):
            return None
        scores, kind = value.operands[0], Affine()
        if self._is(scores, Distances) and not getattr(operation, "greatest", False):
            scores, kind = scores.operands[0], Euclidean(ranked=True)
        elif not self._is(scores, Affine):
            return None
        x, weights, offsets = scores.operands
        narrowed = _in_phase_of(scores, apply(kind, x, weights, offsets.low - scores.least))
        return apply(operation, narrowed, *value.operands[1:])


def _as_scaled(value: Value) -> tuple[Value, np.ndarray, np.ndarray] | None:
    """If the value is x·s + t for constants s and t, with s changing along the last axis only: x, s and t."""
    if type(value.operation) not in (Add, Subtract, Multiply):
        return None
    a, b = value.operands
    x, constant = (a, b) if a.array is None else (b, a)
    if constant.array is None or x.shape != value.shape:
        return None
    known, one, zero = constant.array.astype(np.int64), np.array(1), np.array(0)
    match value.operation:
        case Multiply():
            return (x, known, zero) if known.ndim <= 1 else None
        case Subtract():
            return (x, one, -known) if x is a else (x, -one, known)
    return x, one, known


def _gallery_and_vector(difference: Value) -> tuple[Value, Value] | None:
    gallery, x = sorted(difference.operands, key=lambda operand: operand.array is None)
    fits = gallery.array is not None and gallery.ndim == 2 and x.shape == gallery.shape[1:]
    return (gallery, x) if fits else None


def _in_phase_of(original: Value, replacement: Value) -> Value:
    replacement.phase = original.phase
    return replacement

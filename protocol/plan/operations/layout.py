"""Operations that only move elements about, and so cost nothing under any engine."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..node import MAX_AXES, MAX_SIZE, Node, PublicValue, Shape, require
from ..value import Value, apply, as_value, public, spells
from .linear import Linear, Term, positions

Axis = Annotated[int, Meta(ge=0, lt=MAX_AXES)]
Offset = Annotated[int, Meta(ge=-MAX_SIZE, le=MAX_SIZE)]


class Rearrange(Linear, frozen=True):
    """Each element of the result is an element of the first operand."""

    abstract = True

    def result_shape(self, shape: Shape) -> Shape:
        return self.evaluate(np.broadcast_to(0, shape)).shape

    def sources(self, *operands: Node) -> np.ndarray | None:
        """The position that each element comes from, or None if the order stays."""
        return self.evaluate(positions(operands[0].shape)).ravel()

    def terms(self, result: Node, *operands: Node) -> list[Term]:
        return [Term(result.operands[0], self.sources(*operands))]


class Reshape(Rearrange, frozen=True):
    shape: Shape

    def result_shape(self, shape: Shape) -> Shape:
        require(math.prod(shape) == math.prod(self.shape), f"cannot reshape {shape} to {self.shape}")
        return self.shape

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(self.shape)

    def sources(self, *operands: Node) -> None:
        return None


class Transpose(Rearrange, frozen=True):
    axes: tuple[Axis, ...]

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.transpose(self.axes)


class Broadcast(Rearrange, frozen=True):
    shape: Shape

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.broadcast_to(x, self.shape)


class Slice(Rearrange, frozen=True):
    """A start, a stop and a step for each axis."""

    slices: tuple[tuple[Offset, Offset | None, Offset], ...]

    def result_shape(self, shape: Shape) -> Shape:
        require(len(self.slices) == len(shape), "a slice needs one range for each axis")
        result = super().result_shape(shape)
        require(all(result), "a plan cannot hold an empty array")
        return result

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x[(*(slice(*bounds) for bounds in self.slices), ...)]


class Take(Rearrange, frozen=True):
    """Public positions along the last axis."""

    indices: PublicValue

    def result_shape(self, shape: Shape) -> Shape:
        indices = self.indices.array
        require(shape and indices.min() >= 0 and indices.max() < shape[-1], "an index is out of range")
        return shape[:-1] + indices.shape

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(x.take(self.indices.array, axis=-1))


class Concatenate(Linear, frozen=True):
    axis: Axis

    def result_shape(self, *shapes: Shape) -> Shape:
        axis = self.axis
        others = {(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}
        require(
            len(others) == 1 and axis < len(shapes[0]), "arrays to be joined must agree on their other axes"
        )
        return (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return np.concatenate(operands, self.axis, dtype=np.int64)

    def terms(self, result: Node, *operands: Node) -> list[Term]:
        ends = np.cumsum([operand.shape[self.axis] for operand in operands])
        targets = np.split(positions(result.shape), ends[:-1], self.axis)
        return [Term(x, targets=part.ravel()) for x, part in zip(result.operands, targets, strict=True)]


def view(operation: Rearrange, x: Any) -> Value:
    """In NumPy the result would share its memory with `x`, so a later write to either concerns both."""
    x = as_value(x)
    result = apply(operation, x, boolean=x.boolean)
    result.writes, result.writes_seen = x.writes, x.writes_seen
    return result


def _whole_numbers(numbers: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, numbers)) if np.ndim(numbers) else (operator.index(numbers),)


@spells(np.reshape)
def reshape(x: Any, shape: Any) -> Value:
    x = as_value(x)
    shape = np.broadcast_to(0, x.shape).reshape(_whole_numbers(shape)).shape
    return x if shape == x.shape else view(Reshape(shape), x)


@spells(np.copy)
def _copy(x: Value) -> Value:
    return apply(Reshape(x.shape), x, boolean=x.boolean)


@spells(np.ravel)
def _ravel(x: Value) -> Value:
    return reshape(x, -1)


@spells(np.squeeze)
def _squeeze(x: Value, axis: Any = None) -> Value:
    return reshape(x, np.squeeze(np.broadcast_to(0, x.shape), axis).shape)


@spells(np.expand_dims)
def expand_dims(x: Any, axis: Any) -> Value:
    x = as_value(x)
    return reshape(x, np.expand_dims(np.broadcast_to(0, x.shape), axis).shape)


@spells(np.transpose)
def transpose(x: Value, axes: Sequence[int] | None = None) -> Value:
    order = tuple(reversed(range(x.ndim))) if axes is None else normalize_axis_tuple(axes, x.ndim)
    return x if order == tuple(range(x.ndim)) else view(Transpose(order), x)


@spells(np.moveaxis)
def moveaxis(x: Value, source: Any, destination: Any) -> Value:
    # With each axis as long as its own number, the moved shape is the new order.
    return transpose(x, np.moveaxis(np.empty(range(x.ndim)), source, destination).shape)


@spells(np.swapaxes)
def _swapaxes(x: Value, axis1: int, axis2: int) -> Value:
    return transpose(x, np.empty(range(x.ndim)).swapaxes(axis1, axis2).shape)


@spells(np.broadcast_to)
def broadcast_to(x: Any, shape: Any) -> Value:
    x, shape = as_value(x), _whole_numbers(shape)
    return x if shape == x.shape else view(Broadcast(shape), x)


def take(x: Value, indices: np.ndarray) -> Value:
    """The elements at these public positions of the last axis."""
    constant = as_value(public(indices)).operation
    assert isinstance(constant, PublicValue)
    return apply(Take(constant), x, boolean=x.boolean)


@spells(np.repeat)
def _repeat(x: Value, repeats: int, axis: int | None = None) -> Value:
    x, axis = (reshape(x, -1), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    repeats = operator.index(repeats)
    return reshape(
        broadcast_to(expand_dims(x, axis + 1), (*before, length, repeats, *after)), (*before, -1, *after)
    )


@spells(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0) -> Value:
    values = [as_value(x) if axis is not None else reshape(x, -1) for x in arrays]
    operation = Concatenate(normalize_axis_index(axis or 0, values[0].ndim))
    return apply(operation, *values, boolean=all(value.boolean for value in values))


@spells(np.stack)
def _stack(arrays: Any, axis: int = 0) -> Value:
    return concatenate([expand_dims(x, axis) for x in arrays], axis)


@spells(np.shape)
def _shape(x: Value) -> Shape:
    return x.shape


@spells(np.ndim)
def _ndim(x: Value) -> int:
    return x.ndim


@spells(np.zeros_like)
def _zeros_like(x: Value, dtype: Any = None) -> np.ndarray:
    return np.zeros(x.shape, dtype or x.dtype)


def along(x: Any, axis: Any, keepdims: bool, reduce: Callable[[Value], Value]) -> Value:
    """Apply a reduction of the last axis to any axes, as NumPy's `axis` and `keepdims` say."""
    x = as_value(x)
    axes = normalize_axis_tuple(tuple(range(x.ndim)) if axis is None else axis, x.ndim)
    kept = [i for i in range(x.ndim) if i not in axes]
    result = reduce(reshape(transpose(x, [*kept, *sorted(axes)]), (*(x.shape[i] for i in kept), -1)))
    return reshape(result, [1 if i in axes else n for i, n in enumerate(x.shape)]) if keepdims else result

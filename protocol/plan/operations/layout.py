"""Operations that only move elements about, and so cost nothing under any engine."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..node import MAX_AXES, MAX_SIZE, Node, PublicValue, Range, Shape, require
from ..value import Value, apply, as_value, implements, public
from .linear import Linear, Term, positions

Axis = Annotated[int, Meta(ge=0, lt=MAX_AXES)]
Offset = Annotated[int, Meta(ge=-MAX_SIZE, le=MAX_SIZE)]


class Rearrange(Linear, frozen=True):
    """An operation whose result is made of elements of its one operand."""

    abstract = True

    def result_shape(self, shape: Shape) -> Shape:
        return self.evaluate(_dummy(shape)).shape

    def implied_range(self, x: Range) -> Range:
        return x

    def sources(self, *operands: Node) -> np.ndarray | None:
        """Return the position that each element comes from, or None if the order stays."""
        return self.evaluate(positions(operands[0].shape)).ravel()

    def terms(self, result: Node, *operands: Node) -> list[Term]:
        return [Term(result.operands[0], self.sources(*operands))]


class Reshape(Rearrange, frozen=True):
    """The same elements in another shape."""

    shape: Shape

    def result_shape(self, shape: Shape) -> Shape:
        require(math.prod(shape) == math.prod(self.shape), f"cannot reshape {shape} to {self.shape}")
        return self.shape

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(self.shape)

    def sources(self, *operands: Node) -> None:
        return None


class Transpose(Rearrange, frozen=True):
    """The array with its axes in another order."""

    axes: tuple[Axis, ...]

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.transpose(self.axes)


class Broadcast(Rearrange, frozen=True):
    """The array, repeated to fill a larger shape."""

    shape: Shape

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.broadcast_to(x, self.shape)


class Slice(Rearrange, frozen=True):
    """The part of the array that a start, a stop and a step for each axis select."""

    slices: tuple[tuple[Offset, Offset | None, Offset], ...]

    def result_shape(self, shape: Shape) -> Shape:
        require(len(self.slices) == len(shape), "a slice needs one range for each axis")
        result = super().result_shape(shape)
        require(all(result), "a plan cannot hold an empty array")
        return result

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x[(*(slice(*bounds) for bounds in self.slices), ...)]


class Take(Rearrange, frozen=True):
    """The elements at public positions along the last axis."""

    indices: PublicValue

    def result_shape(self, shape: Shape) -> Shape:
        indices = self.indices.array
        require(shape and indices.min() >= 0 and indices.max() < shape[-1], "an index is out of range")
        return shape[:-1] + indices.shape

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(x.take(self.indices.array, axis=-1))


class Concatenate(Linear, frozen=True):
    """Any number of arrays, joined along one axis."""

    axis: Axis

    def result_shape(self, *shapes: Shape) -> Shape:
        axis = self.axis
        before, after = shapes[0][:axis], shapes[0][axis + 1 :]
        agree = all(len(s) > axis and s[:axis] == before and s[axis + 1 :] == after for s in shapes)
        require(agree, "arrays to be joined must agree on their other axes")
        return (*before, sum(shape[axis] for shape in shapes), *after)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return np.concatenate(operands, self.axis, dtype=np.int64)

    def terms(self, result: Node, *operands: Node) -> list[Term]:
        ends = np.cumsum([operand.shape[self.axis] for operand in operands])
        targets = np.split(positions(result.shape), ends[:-1], self.axis)
        return [Term(x, targets=part.ravel()) for x, part in zip(result.operands, targets, strict=True)]


def view(operation: Rearrange, x: Any) -> Value:
    """Record an operation whose result, in NumPy, would share its memory with `x`."""
    x = as_value(x)
    result = apply(operation, x, boolean=x.boolean)
    result.share_memory_with(x)
    return result


def _dummy(shape: Shape) -> np.ndarray:
    """Return an array that takes no memory, on which NumPy can work out the shape of a result."""
    return np.broadcast_to(0, shape)


def _numbered_axes(x: Value) -> np.ndarray:
    """Return an array whose axis i has length i. Once NumPy has moved the axes, its shape is their order."""
    return np.empty(range(x.ndim))


def _whole_numbers(numbers: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, numbers)) if np.ndim(numbers) else (operator.index(numbers),)


@implements(np.reshape)
def reshape(x: Any, shape: Any) -> Value:
    """Record `np.reshape`."""
    x = as_value(x)
    shape = _dummy(x.shape).reshape(_whole_numbers(shape)).shape
    return x if shape == x.shape else view(Reshape(shape), x)


@implements(np.copy)
def _copy(x: Value) -> Value:
    return apply(Reshape(x.shape), x, boolean=x.boolean)


@implements(np.ravel)
def _ravel(x: Value) -> Value:
    return reshape(x, -1)


@implements(np.squeeze)
def _squeeze(x: Value, axis: Any = None) -> Value:
    return reshape(x, np.squeeze(_dummy(x.shape), axis).shape)


@implements(np.expand_dims)
def expand_dims(x: Any, axis: Any) -> Value:
    """Record `np.expand_dims`."""
    x = as_value(x)
    return reshape(x, np.expand_dims(_dummy(x.shape), axis).shape)


@implements(np.transpose)
def transpose(x: Value, axes: Sequence[int] | None = None) -> Value:
    """Record `np.transpose`."""
    order = tuple(reversed(range(x.ndim))) if axes is None else normalize_axis_tuple(axes, x.ndim)
    return x if order == tuple(range(x.ndim)) else view(Transpose(order), x)


@implements(np.moveaxis)
def moveaxis(x: Value, source: Any, destination: Any) -> Value:
    """Record `np.moveaxis`."""
    return transpose(x, np.moveaxis(_numbered_axes(x), source, destination).shape)


@implements(np.swapaxes)
def _swapaxes(x: Value, axis1: int, axis2: int) -> Value:
    return transpose(x, _numbered_axes(x).swapaxes(axis1, axis2).shape)


@implements(np.broadcast_to)
def broadcast_to(x: Any, shape: Any) -> Value:
    """Record `np.broadcast_to`."""
    x, shape = as_value(x), _whole_numbers(shape)
    return x if shape == x.shape else view(Broadcast(shape), x)


def take(x: Value, indices: np.ndarray) -> Value:
    """Record the taking of these public positions of the last axis."""
    constant = as_value(public(indices)).operation
    assert isinstance(constant, PublicValue)
    return apply(Take(constant), x, boolean=x.boolean)


@implements(np.repeat)
def _repeat(x: Value, repeats: int, axis: int | None = None) -> Value:
    x, axis = with_axis(x, axis)
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    repeated = broadcast_to(expand_dims(x, axis + 1), (*before, length, operator.index(repeats), *after))
    return reshape(repeated, (*before, -1, *after))


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0) -> Value:
    """Record `np.concatenate`."""
    if axis is None:
        return concatenate([reshape(x, -1) for x in arrays])
    values = [as_value(x) for x in arrays]
    operation = Concatenate(normalize_axis_index(axis, values[0].ndim))
    return apply(operation, *values, boolean=all(value.boolean for value in values))


@implements(np.stack)
def _stack(arrays: Any, axis: int = 0) -> Value:
    return concatenate([expand_dims(x, axis) for x in arrays], axis)


@implements(np.shape)
def _shape(x: Value) -> Shape:
    return x.shape


@implements(np.ndim)
def _ndim(x: Value) -> int:
    return x.ndim


@implements(np.zeros_like)
def _zeros_like(x: Value, dtype: Any = None) -> np.ndarray:
    return np.zeros(x.shape, x.dtype if dtype is None else dtype)


def with_axis(x: Value, axis: int | None) -> tuple[Value, int]:
    """Return the array and the axis that NumPy would work on. An axis of None flattens the array."""
    if axis is None:
        return reshape(x, -1), 0
    return x, normalize_axis_index(axis, x.ndim)


def merged_last(x: Value, axes: Sequence[int]) -> Value:
    """Move these axes to the end, and merge them into one."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return reshape(transpose(x, [*kept, *axes]), (*(x.shape[axis] for axis in kept), -1))


def along(x: Any, axis: Any, keepdims: bool, reduce: Callable[[Value], Value]) -> Value:
    """Apply a reduction of the last axis to any axes, as NumPy's `axis` and `keepdims` say."""
    x = as_value(x)
    axes = normalize_axis_tuple(tuple(range(x.ndim)) if axis is None else axis, x.ndim)
    result = reduce(merged_last(x, sorted(axes)))
    if keepdims:
        return reshape(result, [1 if i in axes else length for i, length in enumerate(x.shape)])
    return result

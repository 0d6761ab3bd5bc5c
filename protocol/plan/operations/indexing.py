"""Indexing: public slices, the server's secret indices, and look-ups by an index that follows the input."""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..node import Bounds, Node, Operation, PublicValue, Shape, index_bits, require
from ..value import Value, apply, as_value, plain_if_known, public, spells
from ..work import Work
from .arithmetic import add, multiply
from .layout import Slice, expand_dims, moveaxis, reshape, take, transpose, view
from .logic import where
from .maps import affine

MAX_TABLE_ENTRIES = 1 << 16
MAX_PICKS = 1 << 28
"""The size of the matrix of zeros and ones that a secret index array becomes."""


class Lookup(Operation, frozen=True):
    """table[..., index]. The table's other axes broadcast against the index."""

    in_one_pass = False

    def result_shape(self, table: Shape, index: Shape) -> Shape:
        require(table and table[-1] <= MAX_TABLE_ENTRIES, f"a table has 1 to {MAX_TABLE_ENTRIES:,} entries")
        return np.broadcast_shapes(table[:-1], index)

    def evaluate(self, table: np.ndarray, index: np.ndarray) -> np.ndarray:
        rows = np.arange(table.size // table.shape[-1]).reshape(table.shape[:-1])
        return table.reshape(rows.size, -1)[rows, index]

    def bounds(self, table: Value, index: Value) -> Bounds:
        _check_index(index, 0, table.shape[-1])
        return table.low.min(axis=-1), table.high.max(axis=-1)

    def cost(self, result: Node, table: Node, index: Node) -> Work:
        return Work(gates=result.size * result.bits * (2 ** index_bits(table.shape[-1]) - 1))


def lookup(table: Any, index: Any) -> Any:
    """Give table[index] for an index that depends on the input, which NumPy cannot hand over by itself.

    The index may be a tuple, with one part for each leading axis. The cost grows with the number of
    entries that each element could pick, so use `np.take_along_axis` where each has a row of its own.
    """
    return plain_if_known(_getitem(as_value(table), index))


@spells(np.take_along_axis)
def _take_along_axis(table: Any, indices: Any, axis: int = -1) -> Value:
    table, indices = as_value(table), as_value(indices)
    require(table.ndim == indices.ndim, "the table and the indices need the same number of axes")
    rows, indices = expand_dims(moveaxis(table, axis, -1), -2), moveaxis(indices, axis, -1)
    indices = _from_the_start(indices, rows.shape[-1])
    return moveaxis(apply(Lookup(), rows, indices, boolean=table.boolean), -1, axis)


@spells(np.take)
def _take(x: Value, indices: Any, axis: int | None = None) -> Value:
    indices = as_value(indices)
    indices = indices.astype(int) if indices.boolean else indices
    if axis is None:
        return _getitem(reshape(x, -1), (indices,))
    return _getitem(x, (*[slice(None)] * normalize_axis_index(axis, x.ndim), indices))


@spells(operator.getitem)
def _getitem(x: Value, key: Any) -> Value:
    parts, adjacent = _one_part_an_axis(key, x.ndim)
    x = _sliced(x, [part if isinstance(part, slice) else slice(None) for part in parts if part is not None])
    x = expand_dims(x, [axis for axis, part in enumerate(parts) if part is None])
    picked = {axis: part for axis, part in enumerate(parts) if isinstance(part, Value)}
    if not picked:
        return x

    # The picked axes become one, the last, and their indices become positions in it.
    kept = [axis for axis in range(x.ndim) if axis not in picked]
    lengths = [x.shape[axis] for axis in picked]
    rows = reshape(transpose(x, [*kept, *picked]), (*(x.shape[axis] for axis in kept), -1))
    result = _pick(rows, _flat_index(list(picked.values()), lengths))
    result.boolean = x.boolean
    if result.ndim == len(kept):
        # In NumPy, plain integers give a view.
        result.writes, result.writes_seen = x.writes, x.writes_seen

    # NumPy puts the indices' axes where the picked ones stood, or first if those were apart.
    new_axes, start = result.ndim - len(kept), min(picked) if adjacent else 0
    return moveaxis(result, range(len(kept), result.ndim), range(start, start + new_axes))


def _one_part_an_axis(key: Any, axes: int) -> tuple[list[Any], bool]:
    """The key as slices, Nones and `Value`s, and whether nothing stands between its `Value`s."""
    parts: list[Any] = []
    for part in key if isinstance(key, tuple) else (key,):
        if part is None or part is Ellipsis or isinstance(part, slice):
            parts.append(part)
        elif (index := as_value(part)).boolean:
            require(
                index.array is not None, "a mask that depends on the input has no fixed size; write np.where"
            )
            mark = public if isinstance(index.operation, PublicValue) else np.asarray
            parts += [as_value(mark(positions)) for positions in np.nonzero(index.constant)]
        else:
            parts.append(index)
    places = [place for place, part in enumerate(parts) if isinstance(part, Value)]
    adjacent = not places or places[-1] - places[0] == len(places) - 1

    ellipses = [place for place, part in enumerate(parts) if part is Ellipsis]
    unnamed = axes - sum(part is not None and part is not Ellipsis for part in parts)
    require(unnamed >= 0 and len(ellipses) <= 1, f"too many indices for an array with {axes} axes")
    place = ellipses[0] if ellipses else len(parts)
    return [*parts[:place], *[slice(None)] * unnamed, *parts[place + 1 :]], adjacent


def _sliced(x: Value, slices: list[slice]) -> Value:
    ranges = [part.indices(length) for part, length in zip(slices, x.shape, strict=True)]
    if ranges == [(0, length, 1) for length in x.shape]:
        return x
    require(all(range(*bounds) for bounds in ranges), "a plan cannot hold an empty array")
    return view(Slice(tuple((start, stop if stop >= 0 else None, step) for start, stop, step in ranges)), x)


def _flat_index(indices: list[Value], lengths: list[int]) -> Value:
    flat = _from_the_start(indices[0], lengths[0])
    for index, length in zip(indices[1:], lengths[1:], strict=True):
        flat = add(multiply(flat, public(length)), _from_the_start(index, length))
    return flat


def _from_the_start(index: Value, length: int) -> Value:
    """A negative index counts from the end."""
    _check_index(index, -length, length)
    if index.array is not None:
        wrapped = index.array.astype(np.int64) % length
        return as_value(public(wrapped) if isinstance(index.operation, PublicValue) else wrapped)
    if index.least >= 0:
        return index
    return np.clip(where(index < public(0), index + public(length), index), public(0), public(length - 1))  # pyright: ignore


def _check_index(index: Value, low: int, length: int) -> None:
    complaint = (
        f"an index can be {index.least} to {index.greatest}, and its axis has {length} entries;"
        f" write np.clip(index, 0, {length - 1})"
    )
    require(low <= index.least and index.greatest < length, complaint)


def _pick(rows: Value, index: Value) -> Value:
    """rows[..., index], in the cheapest way that keeps the index as secret as it is."""
    shape = rows.shape[:-1] + index.shape
    if index.array is None:
        return apply(Lookup(), reshape(rows, (*rows.shape[:-1], *[1] * index.ndim, -1)), index)
    if isinstance(index.operation, PublicValue):
        return take(rows, index.array)
    if rows.array is not None:
        return as_value(rows.array[..., index.array])
    require(
        index.size * rows.shape[-1] <= MAX_PICKS, "this secret index is too large; wrap it in deadpan.public"
    )
    one_hot = index.array.reshape(math.prod(index.shape), 1) == np.arange(rows.shape[-1])
    return reshape(affine(rows, one_hot.view(np.uint8)), shape)

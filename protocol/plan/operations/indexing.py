"""Indexing: public slices, the server's secret indices, and look-ups by an index that follows the input."""

import operator
from types import EllipsisType
from typing import Any

import numpy as np

from ..node import Bounds, Node, Operation, PublicValue, Shape, index_bits, require
from ..value import Value, apply, as_value, derived, implements, plain_if_known, public
from ..work import Work
from .arithmetic import add, multiply
from .layout import Slice, expand_dims, merged_last, moveaxis, reshape, take, view, with_axis
from .logic import maximum, minimum, where
from .maps import affine

MAX_TABLE_ENTRIES = 1 << 16
MAX_PICKS = 1 << 28
"""The most entries in the matrix of zeros and ones that a secret index array becomes."""
WHOLE_AXIS = slice(None)

KeyPart = Value | slice | EllipsisType | None
"""One of the things that stand between the commas of x[...]. An index array or a number is a `Value`."""


class Lookup(Operation, frozen=True):
    """The entries table[..., index]. The table's other axes broadcast against the index."""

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
    """Return table[index] for an index that depends on the input, which NumPy cannot hand over by itself.

    The index may be a tuple, with one part for each leading axis. The cost grows with the number of
    entries that each element could pick, so use `np.take_along_axis` where each has a row of its own.
    """
    return plain_if_known(_getitem(as_value(table), index))


@implements(np.take_along_axis)
def _take_along_axis(table: Any, indices: Any, axis: int = -1) -> Value:
    table, indices = as_value(table), as_value(indices)
    require(table.ndim == indices.ndim, "the table and the indices need the same number of axes")
    rows, indices = expand_dims(moveaxis(table, axis, -1), -2), moveaxis(indices, axis, -1)
    indices = _from_the_start(indices, rows.shape[-1])
    return moveaxis(apply(Lookup(), rows, indices, boolean=table.boolean), -1, axis)


@implements(np.take)
def _take(x: Value, indices: Any, axis: int | None = None) -> Value:
    indices = as_value(indices)
    if indices.boolean:
        indices = indices.astype(int)
    x, axis = with_axis(x, axis)
    return _getitem(x, (*[WHOLE_AXIS] * axis, indices))


@implements(operator.getitem)
def _getitem(x: Value, key: Any) -> Value:
    written = _key_parts(key)
    parts = _without_ellipsis(written, x.ndim)
    # Slices and new axes come first, and leave one axis for each part.
    x = _sliced(x, [part if isinstance(part, slice) else WHOLE_AXIS for part in parts if part is not None])
    x = expand_dims(x, [axis for axis, part in enumerate(parts) if part is None])
    indices = {axis: part for axis, part in enumerate(parts) if isinstance(part, Value)}
    if not indices:
        return x

    # The indexed axes become one, the last, and their indices become positions in it.
    rows = merged_last(x, list(indices))
    result = _pick(rows, _flat_index(list(indices.values()), [x.shape[axis] for axis in indices]))
    result.boolean = x.boolean
    kept_axes = rows.ndim - 1
    new_axes = result.ndim - kept_axes
    if new_axes == 0:
        # In NumPy, plain integers give a view.
        result.share_memory_with(x)

    # NumPy puts the indices' axes where the indexed ones stood, or first if those were apart.
    start = min(indices) if _indices_are_adjacent(written) else 0
    return moveaxis(result, range(kept_axes, result.ndim), range(start, start + new_axes))


def _key_parts(key: Any) -> list[KeyPart]:
    """Split a key at its commas. A boolean mask becomes an index array for each of its axes."""
    parts: list[KeyPart] = []
    for part in key if isinstance(key, tuple) else (key,):
        if part is None or part is Ellipsis or isinstance(part, slice):
            parts.append(part)
            continue
        index = as_value(part)
        if index.boolean:
            complaint = "a mask that depends on the input has no fixed size; write np.where"
            require(index.array is not None, complaint)
            parts += [derived(positions, index) for positions in np.nonzero(index.constant)]
        else:
            parts.append(index)
    return parts


def _without_ellipsis(parts: list[KeyPart], axes: int) -> list[KeyPart]:
    """Put a whole slice for each axis that the key does not name, at its `...` or else at its end."""
    ellipses = [place for place, part in enumerate(parts) if part is Ellipsis]
    named = [part for part in parts if isinstance(part, Value | slice)]
    require(len(named) <= axes and len(ellipses) <= 1, f"too many indices for an array with {axes} axes")
    place = ellipses[0] if ellipses else len(parts)
    return [*parts[:place], *[WHOLE_AXIS] * (axes - len(named)), *parts[place + 1 :]]


def _indices_are_adjacent(parts: list[KeyPart]) -> bool:
    places = [place for place, part in enumerate(parts) if isinstance(part, Value)]
    return places[-1] - places[0] + 1 == len(places)


def _sliced(x: Value, slices: list[slice]) -> Value:
    ranges = [range(length)[part] for part, length in zip(slices, x.shape, strict=True)]
    if all((r.start, r.stop, r.step) == (0, length, 1) for r, length in zip(ranges, x.shape, strict=True)):
        return x
    require(all(ranges), "a plan cannot hold an empty array")
    # A backward range that reaches 0 stops at −1, which a slice would read as the last element.
    return view(Slice(tuple((r.start, r.stop if r.stop >= 0 else None, r.step) for r in ranges)), x)


def _flat_index(indices: list[Value], lengths: list[int]) -> Value:
    """Turn an index for each of several axes into one index for those axes merged."""
    flat = _from_the_start(indices[0], lengths[0])
    for index, length in zip(indices[1:], lengths[1:], strict=True):
        flat = add(multiply(flat, public(length)), _from_the_start(index, length))
    return flat


def _from_the_start(index: Value, length: int) -> Value:
    """Return the index with each negative element, which counts from the end, made to count from 0."""
    _check_index(index, -length, length)
    if index.array is not None:
        return derived(index.array.astype(np.int64) % length, index)
    if index.least >= 0:
        return index
    wrapped = where(index < public(0), index + public(length), index)
    # Clipping changes no value, but the bounds of `where` cover both of its branches.
    return minimum(maximum(wrapped, public(0)), public(length - 1))


def _check_index(index: Value, low: int, length: int) -> None:
    complaint = (
        f"an index can be {index.least} to {index.greatest}, and its axis has {length} entries;"
        f" write np.clip(index, 0, {length - 1})"
    )
    require(low <= index.least and index.greatest < length, complaint)


def _pick(rows: Value, index: Value) -> Value:
    """Record rows[..., index], in the cheapest way that keeps the index as secret as it is."""
    shape = rows.shape[:-1] + index.shape
    if index.array is None:
        return apply(Lookup(), reshape(rows, (*rows.shape[:-1], *[1] * index.ndim, -1)), index)
    if isinstance(index.operation, PublicValue):
        return take(rows, index.array)
    if rows.array is not None:
        return as_value(rows.array[..., index.array])
    # An index of the server's becomes a secret matrix with a single 1 in each row.
    fits = index.size * rows.shape[-1] <= MAX_PICKS
    require(fits, "this secret index is too large; wrap it in deadpan.public")
    one_hot = index.array.reshape(-1, 1) == np.arange(rows.shape[-1])
    return reshape(affine(rows, one_hot.view(np.uint8)), shape)

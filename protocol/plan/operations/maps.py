"""Products of the server's matrices with a secret vector, and the distances that are built from them."""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from ..integers import check_magnitude
from ..node import ANY_VALUE, MAX_BITS, MAX_ROWS, Bounds, Node, Operation, Range, Shape, require
from ..value import Value, apply, as_value, derived, implements, plain_if_known
from ..work import Work
from .arithmetic import Add, Sum, multiply, subtract, total
from .layout import expand_dims, moveaxis, reshape

MAX_LEVELS = 1 << 16
MOST_TO_COMPOSE = 1 << 22
"""The most multiplications to spend on bounding two maps as one."""
BLOCK_ELEMENTS = 1 << 17
"""A large matrix is widened to int64 in blocks of about this size, which stay in the cache."""
Levels = Annotated[int, Meta(ge=2, le=MAX_LEVELS)]


class Map(Operation, frozen=True):
    """An operation that computes weights @ x + offsets along the last axis of x.

    Its first operand is x. The others are the server's, and determine the weights and the offsets.
    """

    abstract = True
    in_one_pass = False

    def affine(self, *constants: Any, **_: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and the offsets, given the server's operands."""
        raise NotImplementedError


class AffineMap(Map, frozen=True, tag="affine"):
    """A map whose operands are x, the weights, and offsets that broadcast to the result."""

    constant_operands = (1, 2)

    @property
    def name(self) -> str:
        return "projection"

    def result_shape(self, x: Shape, weights: Shape, offsets: Shape) -> Shape:
        require(len(weights) == 2 and x[-1:] == weights[1:], f"shapes {weights} and {x} cannot be multiplied")
        require(weights[0] <= MAX_ROWS, f"the model is past a limit: a matrix has over {MAX_ROWS:,} rows")
        shape = (*x[:-1], weights[0])
        require(np.broadcast_shapes(shape, offsets) == shape, "the offsets do not fit the weights")
        return shape

    def evaluate(self, x: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return times(weights, x) + offsets

    def bounds(self, x: Value, weights: Value, offsets: Value) -> Bounds:
        low, high = _box_bounds(weights.constant, *_box(x))
        follows_a_map = isinstance(x.operation, AffineMap) and x.ndim == 1 and not x.bounds_are_public
        if follows_a_map and len(weights.constant) * x.operands[1].size <= MOST_TO_COMPOSE:
            composed_low, composed_high = _composed_bounds(weights.constant, *x.operands)
            low, high = np.maximum(low, composed_low), np.minimum(high, composed_high)
        return low + offsets.low, high + offsets.high

    def affine(self, weights: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return weights, offsets


class EuclideanMap(AffineMap, frozen=True, tag="euclidean"):
    """‖y‖² − 2·y·x for each row y of a gallery: the squared distances, less the ‖x‖² that they all share.

    With `ranked`, only their order is used. The `paillier` suite then adds ‖x‖² as the paper does.
    """

    ranked: bool = False

    @property
    def name(self) -> str:
        return "distances"


class SquaredNorm(Sum, frozen=True):
    """The sum of squares along the last axis."""

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.square(x).sum(axis=-1)

    def bounds(self, x: Value) -> Bounds:
        check_magnitude(self.name, np.square(x.magnitude).sum(axis=-1).max(), MAX_BITS + 1)
        nearest_to_zero, farthest_from_zero = np.clip(0, x.low, x.high), np.maximum(-x.low, x.high)
        return self.evaluate(nearest_to_zero), self.evaluate(farthest_from_zero)

    def is_sum(self, *operands: Node) -> bool:
        return False


class Distances(Add, frozen=True):
    """The sum of a `EuclideanMap` and the squared norm, with far tighter bounds than `Add` would find."""

    def implied_range(self, a: Range, b: Range) -> Range:
        # Its bounds do not come from its operands', and need not lie within their sum.
        return ANY_VALUE

    def bounds(self, affine: Value, norm: Value) -> Bounds:
        require(isinstance(affine.operation, EuclideanMap), "distances begin with a Euclidean map")
        x, weights, _ = affine.operands
        low = x.low.reshape(-1, x.shape[-1]).min(axis=0)
        high = x.high.reshape(-1, x.shape[-1]).max(axis=0)
        farthest = []
        for block in _blocks(weights.constant):
            gallery = block.astype(np.int64) // -2
            reach = np.maximum(gallery - low, high - gallery)
            check_magnitude(self.name, np.square(reach, dtype=float).sum(axis=1).max(), MAX_BITS + 1)
            farthest.append(np.square(reach).sum(axis=1))
        return np.array(0), np.concatenate(farthest)


class Thermometer(Operation, frozen=True):
    """The bits [x > v] for each level v but the last, side by side for each element of the last axis."""

    levels: Levels

    def result_shape(self, shape: Shape) -> Shape:
        require(shape, "a thermometer code needs an axis")
        return (*shape[:-1], shape[-1] * (self.levels - 1))

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return (x[..., None] > np.arange(self.levels - 1)).reshape(*x.shape[:-1], -1)

    def fixed_range(self, shape: Shape) -> tuple[int, int]:
        return 0, 1

    def bounds(self, x: Value) -> Bounds:
        require(x.least >= 0 and x.greatest < self.levels, "a thermometer code is too short for its values")
        return super().bounds(x)

    def cost(self, result: Node, x: Node) -> Work:
        bits = (self.levels - 1).bit_length()
        return Work(gates=x.size * (2**bits - bits - 1))


class ManhattanMap(Map, frozen=True, tag="manhattan"):
    """Σ|x − g| for each row g of a gallery, from x's thermometer code: Σ g + Σ_v [x > v]·(1 − 2·[g > v])."""

    constant_operands = (1,)
    levels: Levels

    @property
    def name(self) -> str:
        return "distances"

    def result_shape(self, code: Shape, gallery: Shape) -> Shape:
        fits = len(gallery) == 2 and code[-1:] == (gallery[1] * (self.levels - 1),)
        require(fits, "the gallery's rows are not as long as the input")
        require(gallery[0] <= MAX_ROWS, f"the model is past a limit: a gallery has over {MAX_ROWS:,} rows")
        return (*code[:-1], gallery[0])

    def evaluate(self, code: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        # Counting the ones gives x back. A narrow signed type keeps the differences quick.
        x = code.reshape(*code.shape[:-1], 1, -1, self.levels - 1).sum(axis=-1)
        x = x.astype(np.min_scalar_type(-self.levels))
        return np.concatenate([abs(block - x).sum(axis=-1) for block in _blocks(gallery)], axis=-1)

    def fixed_range(self, code: Shape, gallery: Shape) -> tuple[int, int]:
        return 0, code[-1]

    def bounds(self, code: Value, gallery: Value) -> Bounds:
        complaint = f"a gallery value lies outside the declared range, 0 to {self.levels - 1}"
        require(gallery.least >= 0 and gallery.greatest < self.levels, complaint)
        return super().bounds(code, gallery)

    def affine(self, gallery: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The axes are (element, level, row), which leaves the weights stored by column, as engines want.
        by_element = np.ascontiguousarray(gallery.T)[:, None, :]
        levels = np.arange(self.levels - 1, dtype=np.uint16)[None, :, None]
        weights = 1 - 2 * (by_element > levels).view(np.int8)
        return weights.reshape(-1, len(gallery)).T, gallery.sum(axis=1, dtype=np.int64)


def times(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Multiply the weights by each vector along the last axis of x, in int64."""
    return np.einsum("ij,...j->...i", weights, x, dtype=np.int64)


def _box_bounds(weights: np.ndarray, low: np.ndarray, high: np.ndarray) -> Bounds:
    """Return the extremes of weights @ x when each element of x lies anywhere between its own bounds."""
    magnitude, spans = np.maximum(-low, high).astype(float), []
    for block in _blocks(weights):
        sizes = np.abs(block, dtype=np.int64)
        check_magnitude("a product with the server's weights", (magnitude @ sizes.T).max(), MAX_BITS + 2)
        spans.append(times(sizes, high - low))
    twice_centre, span = times(weights, low + high), np.concatenate(spans, axis=-1)
    return (twice_centre - span) // 2, (twice_centre + span) // 2


def _box(x: Value) -> Bounds:
    """Return the bounds that a map must allow for in each element of x."""
    if x.bounds_are_public:
        # An engine that packs the client's values may pair a weight with any of them, so all get one range.
        return np.full(x.shape[-1], x.least), np.full(x.shape[-1], x.greatest)
    return x.low, x.high


def _composed_bounds(outer: np.ndarray, x: Value, inner: Value, offsets: Value) -> Bounds:
    """Bound two maps as one. That saves bits, since no input reaches the corners of the first map's box.

    This is exact. A term may wrap in int64, but the sums fit, since the box's bounds do.
    """
    weights = outer.astype(np.int64) @ inner.constant
    shift = times(outer, np.broadcast_to(offsets.low, len(inner.constant)))
    low, high = _box(x)
    twice_centre, span = times(weights, low + high) + 2 * shift, times(abs(weights), high - low)
    return (twice_centre - span) // 2, (twice_centre + span) // 2


def _blocks(matrix: np.ndarray) -> list[np.ndarray]:
    rows = max(1, BLOCK_ELEMENTS // matrix.shape[1])
    return [matrix[start : start + rows] for start in range(0, len(matrix), rows)]


def affine(x: Any, weights: Any, offsets: Any = 0) -> Value:
    """Record weights @ x + offsets along the last axis of x."""
    return apply(AffineMap(), x, _as_numbers(weights), _as_numbers(offsets))


def _as_numbers(constant: Any) -> Value:
    """Turn booleans into numbers. Their bounds are 0 to 1 whatever they hold, and a map needs the values."""
    value = as_value(constant)
    return derived(value.constant.astype(np.uint8), value) if value.boolean else value


@implements(np.matmul)
def _matmul(a: Any, b: Any) -> Value:
    a, b = as_value(a), as_value(b)
    require(a.ndim and b.ndim, "@ takes arrays, not single numbers")
    if a.ndim == b.ndim == 1:
        return reshape(_matmul(b, expand_dims(a, -1)), ())
    if b.ndim == 1:
        return _times_vector(a, b)
    require(a.shape[-1] == b.shape[-2], f"shapes {a.shape} and {b.shape} cannot be multiplied")
    columns = moveaxis(b, -2, -1)
    if a.ndim == 1:
        return _times_vector(columns, a)
    if b.array is not None and b.ndim == 2:
        return _inner_products(a, columns)
    if a.array is not None and a.ndim == 2:
        return moveaxis(_inner_products(columns, a), -1, -2)
    products = multiply(expand_dims(a, -2), expand_dims(columns, -3))
    return _boolean_if_both(total(products, axis=-1), a, b)


def _times_vector(matrices: Value, vector: Value) -> Value:
    complaint = f"shapes {matrices.shape} and {vector.shape} cannot be multiplied"
    require(matrices.shape[-1] == len(vector), complaint)
    if matrices.array is not None:
        return reshape(_inner_products(vector, reshape(matrices, (-1, len(vector)))), matrices.shape[:-1])
    if vector.array is not None:
        return reshape(_inner_products(matrices, reshape(vector, (1, -1))), matrices.shape[:-1])
    return _boolean_if_both(total(multiply(matrices, vector), -1), matrices, vector)


def _inner_products(x: Value, weights: Value) -> Value:
    return _boolean_if_both(affine(x, weights), x, weights)


def _boolean_if_both(sums: Value, a: Value, b: Value) -> Value:
    """Make the sums boolean if both factors were, since NumPy adds booleans with `or`."""
    return sums.astype(bool) if a.boolean and b.boolean else sums


@implements(np.dot)
def _dot(a: Any, b: Any) -> Value:
    a, b = as_value(a), as_value(b)
    require(b.ndim <= 2, "np.dot can be traced up to two axes; write @")
    return multiply(a, b) if 0 in (a.ndim, b.ndim) else _matmul(a, b)


def squared_distances(gallery: Any, x: Any) -> Any:
    """Return ‖y − x‖² for each row y of the server's `gallery`, and each vector on the last axis of `x`."""
    gallery, x = _gallery(gallery), as_value(x)
    rows = gallery.constant
    check_magnitude("a squared distance", np.einsum("ij,ij->i", rows, rows, dtype=float).max())
    weights = np.multiply(rows, -2, dtype=np.int16 if rows.itemsize == 1 else np.int64)
    without_norm = apply(EuclideanMap(), x, weights, np.einsum("ij,ij->i", rows, rows, dtype=np.int64))
    norm = apply(SquaredNorm(), x)
    if norm.ndim > 0:
        norm = expand_dims(norm, -1)
    return plain_if_known(apply(Distances() if x.array is None else Add(), without_norm, norm))


def l1_distances(gallery: Any, x: Any) -> Any:
    """Return Σ|y − x| for each row y of the server's `gallery`, and each vector on the last axis of `x`."""
    gallery, x = _gallery(gallery), as_value(x)
    if suits_thermometer(gallery, x):
        return manhattan(gallery, x, levels=x.public_range.high + 1)
    return plain_if_known(total(abs(subtract(gallery.astype(int), expand_dims(x, -2))), -1))


def suits_thermometer(gallery: Value, x: Value) -> bool:
    """Say whether to find L1 distances by a product with x's thermometer code, which pays to 256 levels."""
    low, high = x.public_range
    has_few_levels = x.array is None and low >= 0 and 0 < high < 256
    return has_few_levels and gallery.least >= 0 and gallery.greatest <= high


def manhattan(gallery: Any, x: Value, levels: int) -> Value:
    """Record L1 distances by way of the thermometer code."""
    return apply(ManhattanMap(levels), apply(Thermometer(levels), x), gallery)


def _gallery(gallery: Any) -> Value:
    gallery = as_value(gallery)
    require(gallery.array is not None and gallery.ndim == 2, "a gallery is a matrix of the server's")
    return gallery

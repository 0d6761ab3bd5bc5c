"""Products of the server's matrices with a secret vector, and the distances that are built from them."""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from ..node import MAX_BITS, MAX_ROWS, Bounds, Node, Operation, PublicValue, Shape, require
from ..value import Value, apply, as_value, check_magnitude, plain_if_known, public, spells
from ..work import Work
from .arithmetic import Add, Sum, multiply, subtract, total
from .layout import expand_dims, moveaxis, reshape

MAX_LEVELS = 1 << 16
MOST_TO_COMPOSE = 1 << 22
Levels = Annotated[int, Meta(ge=2, le=MAX_LEVELS)]


class Map(Operation, frozen=True):
    """weights @ x + offsets along the last axis of x, which is the first operand. The server has the rest."""

    abstract = True
    in_one_pass = False

    def affine(self, *constants: Any, **_: Any) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the offsets."""
        raise NotImplementedError


class Affine(Map, frozen=True):
    """Its operands are x, the weights, and offsets that broadcast to the result."""

    constants = (1, 2)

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
        low, high = box_bounds(weights.constant, *_box(x))
        follows_a_map = isinstance(x.operation, Affine) and x.ndim == 1 and not x.bounds_are_public
        if follows_a_map and len(weights.constant) * x.operands[1].size <= MOST_TO_COMPOSE:
            composed = _composed_bounds(weights.constant, *x.operands)
            low, high = np.maximum(low, composed[0]), np.minimum(high, composed[1])
        return low + offsets.low, high + offsets.high

    def affine(self, weights: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return weights, offsets


class Euclidean(Affine, frozen=True):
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
        return self.evaluate(np.clip(0, x.low, x.high)), self.evaluate(np.maximum(-x.low, x.high))

    def is_sum(self, *operands: Node) -> bool:
        return False


class Distances(Add, frozen=True):
    """A `Euclidean` map plus the squared norm. Its bounds are far tighter than those of any such sum."""

    def bounds(self, affine: Value, norm: Value) -> Bounds:
        require(isinstance(affine.operation, Euclidean), "distances begin with a Euclidean map")
        x, weights, _ = affine.operands
        low, high = (edge.reshape(-1, x.shape[-1]) for edge in (x.low, x.high))
        farthest = []
        for block in _blocks(weights.constant):
            rows = block.astype(np.int64) // -2
            reach = np.maximum(rows - low.min(axis=0), high.max(axis=0) - rows)
            check_magnitude(self.name, np.square(reach, dtype=float).sum(axis=1).max(), MAX_BITS + 1)
            farthest.append(np.square(reach).sum(axis=1))
        return np.array(0), np.concatenate(farthest)


class Thermometer(Operation, frozen=True):
    """[x > v] for each level v but the last, side by side for each element of the last axis."""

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


class Manhattan(Map, frozen=True):
    """Σ|x − g| for each row g of a gallery, from x's thermometer code: Σ g + Σ_v [x > v]·(1 − 2·[g > v])."""

    constants = (1,)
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
        x = (
            code.reshape(*code.shape[:-1], 1, -1, self.levels - 1)
            .sum(-1)
            .astype(np.min_scalar_type(-self.levels))
        )
        return np.concatenate([abs(block - x).sum(axis=-1) for block in _blocks(gallery)], axis=-1)

    def fixed_range(self, code: Shape, gallery: Shape) -> tuple[int, int]:
        return 0, code[-1]

    def bounds(self, code: Value, gallery: Value) -> Bounds:
        complaint = f"a gallery value lies outside the declared range, 0 to {self.levels - 1}"
        require(gallery.least >= 0 and gallery.greatest < self.levels, complaint)
        return super().bounds(code, gallery)

    def affine(self, gallery: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        above = (
            np.ascontiguousarray(gallery.T)[:, None] > np.arange(self.levels - 1, dtype=np.uint16)[:, None]
        )
        return (1 - 2 * above.view(np.int8)).reshape(-1, len(gallery)).T, gallery.sum(axis=1, dtype=np.int64)


def times(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The weights times each vector along the last axis of x, in int64."""
    return np.einsum("ij,...j->...i", weights, x, dtype=np.int64)


def box_bounds(weights: np.ndarray, low: np.ndarray, high: np.ndarray) -> Bounds:
    """The extremes of weights @ x when each x lies anywhere between its own bounds."""
    magnitude, radii = np.maximum(-low, high).astype(float), []
    for block in _blocks(weights):
        sizes = np.abs(block, dtype=np.int64)
        check_magnitude("a product with the server's weights", (magnitude @ sizes.T).max(), MAX_BITS + 2)
        radii.append(times(sizes, high - low))
    centre, radius = times(weights, low + high), np.concatenate(radii, axis=-1)
    return (centre - radius) // 2, (centre + radius) // 2


def _box(x: Value) -> Bounds:
    """An engine that packs the client's values may pair a weight with any of them, so all get one range."""
    if x.bounds_are_public:
        return np.full(x.shape[-1], x.least), np.full(x.shape[-1], x.greatest)
    return x.low, x.high


def _composed_bounds(outer: np.ndarray, x: Value, inner: Value, offsets: Value) -> Bounds:
    """No input reaches the corners of the first map's box, so bounding both maps as one saves bits.

    This is exact. A term may wrap in int64, but the sums fit, since the box's bounds do.
    """
    weights = outer.astype(np.int64) @ inner.constant
    (low, high), shift = _box(x), times(outer, np.broadcast_to(offsets.low, len(inner.constant)))
    centre, radius = times(weights, low + high) + 2 * shift, times(abs(weights), high - low)
    return (centre - radius) // 2, (centre + radius) // 2


def _blocks(matrix: np.ndarray) -> list[np.ndarray]:
    """Runs of rows small enough that a widened copy of one stays in the cache."""
    step = max(1, (1 << 17) // matrix.shape[1])
    return [matrix[start : start + step] for start in range(0, len(matrix), step)]


def affine(x: Any, weights: Any, offsets: Any = 0) -> Value:
    """Record weights @ x + offsets along the last axis of x."""
    return apply(Affine(), x, _as_numbers(weights), _as_numbers(offsets))


def _as_numbers(constant: Any) -> Value:
    """A boolean's bounds are 0 to 1 whatever it holds, but the rules for maps need the values themselves."""
    value = as_value(constant)
    if not value.boolean:
        return value
    numbers = value.constant.astype(np.uint8)
    return as_value(public(numbers) if isinstance(value.operation, PublicValue) else numbers)


@spells(np.matmul)
def matmul(a: Any, b: Any) -> Value:
    a, b = as_value(a), as_value(b)
    require(a.ndim and b.ndim, "@ takes arrays, not single numbers")
    if b.ndim == 1:
        return reshape(matmul(b, expand_dims(a, -1)), ()) if a.ndim == 1 else _times_vector(a, b)
    require(a.shape[-1] == b.shape[-2], f"shapes {a.shape} and {b.shape} cannot be multiplied")
    columns = moveaxis(b, -2, -1)
    if a.ndim == 1:
        return _times_vector(columns, a)
    if b.array is not None and b.ndim == 2:
        return _inner_products(a, columns)
    if a.array is not None and a.ndim == 2:
        return moveaxis(_inner_products(columns, a), -1, -2)
    return _boolean_if_both(total(multiply(expand_dims(a, -2), expand_dims(columns, -3)), -1), a, b)


def _times_vector(matrices: Value, vector: Value) -> Value:
    require(
        matrices.shape[-1] == len(vector), f"shapes {matrices.shape} and {vector.shape} cannot be multiplied"
    )
    if matrices.array is not None:
        return reshape(_inner_products(vector, reshape(matrices, (-1, len(vector)))), matrices.shape[:-1])
    if vector.array is not None:
        return reshape(_inner_products(matrices, reshape(vector, (1, -1))), matrices.shape[:-1])
    return _boolean_if_both(total(multiply(matrices, vector), -1), matrices, vector)


def _inner_products(x: Value, weights: Value) -> Value:
    return _boolean_if_both(affine(x, weights), x, weights)


def _boolean_if_both(sums: Value, a: Value, b: Value) -> Value:
    """NumPy adds booleans with `or`."""
    return sums.astype(bool) if a.boolean and b.boolean else sums


@spells(np.dot)
def _dot(a: Any, b: Any) -> Value:
    a, b = as_value(a), as_value(b)
    require(b.ndim <= 2, "np.dot can be traced up to two axes; write @")
    return matmul(a, b) if a.ndim and b.ndim else multiply(a, b)


def squared_distances(gallery: Any, x: Any) -> Any:
    """Give ‖y − x‖² for each row y of the server's `gallery`, and each vector along the last axis of `x`."""
    gallery, x = _gallery(gallery), as_value(x)
    rows = gallery.constant
    check_magnitude("a squared distance", np.einsum("ij,ij->i", rows, rows, dtype=float).max())
    weights = np.multiply(rows, -2, dtype=np.int16 if rows.itemsize == 1 else np.int64)
    first_terms = apply(Euclidean(), x, weights, np.einsum("ij,ij->i", rows, rows, dtype=np.int64))
    norm = apply(SquaredNorm(), x)
    norm = expand_dims(norm, -1) if norm.ndim else norm
    return plain_if_known(apply(Distances() if x.array is None else Add(), first_terms, norm))


def l1_distances(gallery: Any, x: Any) -> Any:
    """Give Σ|y − x| for each row y of the server's `gallery`, and each vector along the last axis of `x`."""
    gallery, x = _gallery(gallery), as_value(x)
    if suits_thermometer(gallery, x):
        return manhattan(gallery, x, x.public_range[1] + 1)
    return plain_if_known(total(abs(subtract(gallery.astype(int), expand_dims(x, -2))), -1))


def suits_thermometer(gallery: Value, x: Value) -> bool:
    """Up to 256 levels, one matrix product on the thermometer code is cheaper than a circuit for each row."""
    low, high = x.public_range
    return x.array is None and low >= 0 and 0 < high < 256 and gallery.least >= 0 and gallery.greatest <= high


def manhattan(gallery: Any, x: Value, levels: int) -> Value:
    """Record L1 distances by way of the thermometer code."""
    return apply(Manhattan(levels), apply(Thermometer(levels), x), gallery)


def _gallery(gallery: Any) -> Value:
    gallery = as_value(gallery)
    require(gallery.array is not None and gallery.ndim == 2, "a gallery is a matrix of the server's")
    return gallery

"""Sums, products, shifts and division, element by element with NumPy's broadcasting."""

import operator
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from ..integers import check_magnitude
from ..node import MAX_BITS, Bounds, Node, Operation, PublicValue, Range, Shape, Width, require
from ..value import Value, apply, as_value, implements, public
from ..work import Work
from .layout import along
from .linear import Linear, Term, broadcast_sources


class Unary(Operation, frozen=True):
    """An operation on each element of one array."""

    abstract = True

    def result_shape(self, shape: Shape) -> Shape:
        return shape


class Elementwise(Operation, frozen=True):
    """An operation on two arrays that are broadcast together."""

    abstract = True

    def result_shape(self, a: Shape, b: Shape) -> Shape:
        return np.broadcast_shapes(a, b)

    def corners(self, a: Value, b: Value) -> Bounds:
        """Return the bounds of an operation that is monotonic in each operand while the other is fixed."""
        results = [self.evaluate(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
        return np.minimum.reduce(results), np.maximum.reduce(results)


class Add(Elementwise, Linear, frozen=True):
    """The sum a + b."""

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a + b

    def implied_range(self, a: Range, b: Range) -> Range:
        return Range(a.low + b.low, a.high + b.high)

    def terms(self, result: Node, a: Node, b: Node) -> list[Term]:
        return _signed_terms(result, (a, b), (1, 1))

    def cost(self, result: Node, *operands: Node) -> Work:
        return Work(gates=result.size * (result.bits - 1))


class Subtract(Elementwise, Linear, frozen=True):
    """The difference a − b."""

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a - b

    def implied_range(self, a: Range, b: Range) -> Range:
        return Range(a.low - b.high, a.high - b.low)

    def bounds(self, a: Value, b: Value) -> Bounds:
        return a.low - b.high, a.high - b.low

    def terms(self, result: Node, a: Node, b: Node) -> list[Term]:
        return _signed_terms(result, (a, b), (1, -1))

    cost = Add.cost


class Margin(Subtract, frozen=True):
    """The difference between a value and a secret threshold that was clipped to the value's public range.

    Its own range follows from the value's alone, so the spec says nothing about the threshold. Model files
    hold the clipped threshold, so a release that narrows public ranges must clip it again on loading.
    """

    def implied_range(self, a: Range, b: Range) -> Range:
        # All that is known of the threshold is that it fits in a plan, so the value's span is the lesser.
        span = min(a.high - a.low, b.high - b.low)
        return Range(-span - 1, span)

    def bounds(self, a: Value, b: Value) -> Bounds:
        require(a.is_hidden or b.is_hidden, "a margin needs a secret threshold")
        limits = self.implied_range(a.known_range, b.known_range)
        low, high = super().bounds(a, b)
        require(limits.low <= low.min() and high.max() <= limits.high, "a threshold is not clipped")
        return np.array(limits.low), np.array(limits.high)


def _signed_terms(result: Node, operands: tuple[Node, Node], signs: tuple[int, int]) -> list[Term]:
    return [
        Term(index, broadcast_sources(operand.shape, result.shape), sign)
        for index, operand, sign in zip(result.operands, operands, signs, strict=True)
    ]


class Multiply(Elementwise, Linear, frozen=True):
    """The product a·b. If one factor is a constant, it is the second."""

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a * b

    def bounds(self, a: Value, b: Value) -> Bounds:
        check_magnitude(self.name, (a.magnitude * b.magnitude).max(), MAX_BITS + 1)
        if a is b:
            return np.square(np.clip(0, a.low, a.high)), np.maximum(np.square(a.low), np.square(a.high))
        return self.corners(a, b)

    def is_sum(self, a: Node, b: Node) -> bool:
        return isinstance(b.operation, PublicValue)

    def terms(self, result: Node, a: Node, b: Node) -> list[Term]:
        assert isinstance(b.operation, PublicValue)
        factors = np.broadcast_to(b.operation.array, result.shape).ravel()
        return [Term(result.operands[0], broadcast_sources(a.shape, result.shape), factors)]

    def cost(self, result: Node, a: Node, b: Node) -> Work:
        # A circuit multiplies only by a bit or by a public array. Other products are made as shares.
        if not isinstance(b.operation, PublicValue):
            return Work(gates=result.size * result.bits, products=result.size)
        # It adds up a shifted copy for each bit that is set in any factor, and negating takes one more adder.
        copies = int(np.bitwise_or.reduce(abs(b.operation.array), axis=None)).bit_count()
        adders = copies if b.low < 0 else max(0, copies - 1)
        return Work(gates=result.size * (result.bits - 1) * adders)


class Sum(Linear, frozen=True):
    """The sum along the last axis."""

    def result_shape(self, shape: Shape) -> Shape:
        require(shape, "a single number has no axis to reduce")
        return shape[:-1]

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.sum(axis=-1)

    def bounds(self, x: Value) -> Bounds:
        check_magnitude(self.name, x.magnitude.sum(axis=-1).max(), MAX_BITS + 2)
        return super().bounds(x)

    def terms(self, result: Node, x: Node) -> list[Term]:
        return [Term(result.operands[0], targets=np.arange(result.size).repeat(x.shape[-1]))]

    def cost(self, result: Node, x: Node) -> Work:
        # A tree of adders, each level one bit wider than the last.
        gates, count, bits = 0, x.shape[-1], x.bits
        while count > 1:
            bits = min(bits + 1, result.bits)
            gates += count // 2 * (bits - 1)
            count -= count // 2
        return Work(gates=result.size * gates)


class ShiftRight(Unary, frozen=True):
    """Division by 2^count, rounding down."""

    count: Annotated[int, Meta(ge=0, le=MAX_BITS + 1)]

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x >> self.count

    def implied_range(self, x: Range) -> Range:
        return Range(x.low >> self.count, x.high >> self.count)


class FloorDivide(Elementwise, frozen=True):
    """The quotient a // b, for a divisor that is never zero."""

    hides_constants = False

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        # A lying server's spec may still give a client a zero here, and failing would tell it of the input.
        return a // np.where(b == 0, 1, b)

    def bounds(self, a: Value, b: Value) -> Bounds:
        require(((b.low > 0) | (b.high < 0)).all(), "this divisor can be zero; write np.maximum(divisor, 1)")
        return self.corners(a, b)

    def cost(self, result: Node, a: Node, b: Node) -> Work:
        bits = quotient_bits(a, b)
        negations = 2 * (bits + b.bits) if b.low < 0 else 0
        return Work(gates=result.size * (bits * (2 * b.bits + 1) + negations))


def quotient_bits(a: Node, b: Node) -> int:
    """Return the bits of the dividend's magnitude, once the divisor has been made positive."""
    low, high = (min(a.low, -a.high), max(a.high, -a.low)) if b.low < 0 else (a.low, a.high)
    return Width.holding(0, max(high, -low - 1)).bits


@implements(np.add)
def add(a: Any, b: Any) -> Value:
    """Record a + b, which NumPy takes as `or` for two booleans."""
    a, b = as_value(a), as_value(b)
    return a | b if a.boolean and b.boolean else apply(Add(), a, b)


@implements(np.subtract)
def subtract(a: Any, b: Any) -> Value:
    """Record a − b."""
    a, b = as_value(a), as_value(b)
    require(not (a.boolean and b.boolean), "NumPy does not subtract booleans; write ^, or .astype(int) first")
    return apply(Subtract(), a, b)


@implements(np.negative)
def _negative(x: Value) -> Value:
    require(not x.boolean, "NumPy does not negate booleans; write ~, or .astype(int) first")
    return subtract(public(0), x)


@implements(np.positive)
def _positive(x: Value) -> Value:
    return x.copy()


@implements(np.multiply)
def multiply(a: Any, b: Any) -> Value:
    """Record a·b, with any constant as the second factor."""
    a, b = as_value(a), as_value(b)
    if a.boolean and b.boolean:
        return a & b
    return apply(Multiply(), a, b) if a.array is None else apply(Multiply(), b, a)


@implements(np.square)
def _square(x: Value) -> Value:
    return apply(Multiply(), x, x)


@implements(np.power)
def _power(x: Value, exponent: Value) -> Value:
    count = operator.index(_public_counts(exponent, "an exponent"))
    require(count >= 1, "an exponent must be at least 1")
    if count == 1:
        return x.astype(int)
    half = x if count // 2 == 1 else _power(x, as_value(count // 2))
    return multiply(_square(half), x) if count % 2 == 1 else _square(half)


@implements(np.sum)
def total(x: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    """Record `np.sum`."""
    return along(x, axis, keepdims, lambda rows: apply(Sum(), rows))


@implements(np.count_nonzero)
def _count_nonzero(x: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return total(x.astype(bool), axis, keepdims=keepdims)


@implements(np.left_shift)
def _left_shift(x: Value, count: Value) -> Value:
    counts = _public_counts(count, "a shift count")
    require(counts.max() < MAX_BITS, f"a shift to the left must be below {MAX_BITS}")
    return multiply(x, public(1 << counts))


@implements(np.right_shift)
def _right_shift(x: Value, count: Value) -> Value:
    counts = _public_counts(count, "a shift count")
    if counts.ndim == 0:
        return apply(ShiftRight(min(int(counts), MAX_BITS + 1)), x)
    require(counts.max() < MAX_BITS, f"an array of shifts must stay below {MAX_BITS}")
    return apply(FloorDivide(), x, public(1 << counts))


@implements(np.floor_divide)
def _floor_divide(a: Value, b: Value) -> Value:
    is_public_number = isinstance(b.operation, PublicValue) and b.ndim == 0
    if is_public_number and b.least > 0 and b.least.bit_count() == 1:
        return apply(ShiftRight(b.least.bit_length() - 1), a)
    return apply(FloorDivide(), a, b)


def _public_counts(count: Value, name: str) -> np.ndarray:
    complaint = f"{name} is public, so it cannot depend on the input; use deadpan.lookup"
    require(count.array is not None, complaint)
    require(count.least >= 0, f"{name} cannot be negative")
    return count.constant.astype(np.int64)

"""Sums, products, shifts and division, element by element with NumPy's broadcasting."""

import operator
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from ..node import MAX_BITS, Bounds, Node, Operation, PublicValue, Shape, Width, require
from ..value import Value, apply, as_value, check_magnitude, public, spells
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
        """The bounds of an operation that is monotonic in each operand when the other is held still."""
        results = [self.evaluate(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
        return np.minimum.reduce(results), np.maximum.reduce(results)


class Add(Elementwise, Linear, frozen=True):
    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a + b

    def terms(self, result: Node, a: Node, b: Node) -> list[Term]:
        return _signed_terms(result, (a, b), (1, 1))

    def cost(self, result: Node, *operands: Node) -> Work:
        return Work(gates=result.size * (result.bits - 1))


class Subtract(Elementwise, Linear, frozen=True):
    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a - b

    def bounds(self, a: Value, b: Value) -> Bounds:
        return a.low - b.high, a.high - b.low

    def terms(self, result: Node, a: Node, b: Node) -> list[Term]:
        return _signed_terms(result, (a, b), (1, -1))

    cost = Add.cost


def _signed_terms(result: Node, operands: tuple[Node, Node], signs: tuple[int, int]) -> list[Term]:
    return [
        Term(index, broadcast_sources(operand.shape, result.shape), sign)
        for index, operand, sign in zip(result.operands, operands, signs, strict=True)
    ]


class Multiply(Elementwise, Linear, frozen=True):
    """If one factor is a constant, it is the second."""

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
        """A circuit multiplies only by a bit or by a public array. Other products are made as shares."""
        if not isinstance(b.operation, PublicValue):
            return Work(gates=result.size * result.bits, products=result.size)
        ones = int(np.bitwise_or.reduce(abs(b.operation.array), axis=None)).bit_count()
        adders = ones - 1 + int(b.low < 0)
        return Work(gates=result.size * (result.bits - 1) * max(0, adders))


class Sum(Linear, frozen=True):
    """Along the last axis."""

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


class FloorDivide(Elementwise, frozen=True):
    hides_constants = False

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a // np.where(b == 0, 1, b)

    def bounds(self, a: Value, b: Value) -> Bounds:
        require(((b.low > 0) | (b.high < 0)).all(), "this divisor can be zero; write np.maximum(divisor, 1)")
        return self.corners(a, b)

    def cost(self, result: Node, a: Node, b: Node) -> Work:
        bits = quotient_bits(a, b)
        negations = 2 * (bits + b.bits) if b.low < 0 else 0
        return Work(gates=result.size * (bits * (2 * b.bits + 1) + negations))


def quotient_bits(a: Node, b: Node) -> int:
    """The bits of the dividend's magnitude, once the divisor has been made positive."""
    low, high = (min(a.low, -a.high), max(a.high, -a.low)) if b.low < 0 else (a.low, a.high)
    return Width.holding(0, max(high, -low - 1)).bits


@spells(np.add)
def add(a: Any, b: Any) -> Value:
    a, b = as_value(a), as_value(b)
    return a | b if a.boolean and b.boolean else apply(Add(), a, b)


@spells(np.subtract)
def subtract(a: Any, b: Any) -> Value:
    a, b = as_value(a), as_value(b)
    require(not (a.boolean and b.boolean), "NumPy does not subtract booleans; write ^, or .astype(int) first")
    return apply(Subtract(), a, b)


@spells(np.negative)
def _negative(x: Value) -> Value:
    require(not x.boolean, "NumPy does not negate booleans; write ~, or .astype(int) first")
    return subtract(public(0), x)


@spells(np.positive)
def _positive(x: Value) -> Value:
    return x.copy()


@spells(np.multiply)
def multiply(a: Any, b: Any) -> Value:
    a, b = as_value(a), as_value(b)
    if a.boolean and b.boolean:
        return a & b
    return apply(Multiply(), a, b) if a.array is None else apply(Multiply(), b, a)


@spells(np.square)
def _square(x: Value) -> Value:
    return apply(Multiply(), x, x)


@spells(np.power)
def _power(x: Value, exponent: Value) -> Value:
    count = operator.index(_counts(exponent, "an exponent"))
    require(count >= 1, "an exponent must be at least 1")
    if count == 1:
        return x.astype(int)
    even = _square(_power(x, as_value(count // 2)) if count > 3 else x)
    return multiply(even, x) if count % 2 else even


@spells(np.sum)
def total(x: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    return along(x, axis, keepdims, lambda rows: apply(Sum(), rows))


@spells(np.count_nonzero)
def _count_nonzero(x: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return total(x.astype(bool), axis, keepdims=keepdims)


@spells(np.left_shift)
def _left_shift(x: Value, count: Value) -> Value:
    counts = _counts(count, "a shift count")
    require(counts.max() < MAX_BITS, f"a shift to the left must be below {MAX_BITS}")
    return multiply(x, public(1 << counts))


@spells(np.right_shift)
def _right_shift(x: Value, count: Value) -> Value:
    counts = _counts(count, "a shift count")
    if not counts.ndim:
        return apply(ShiftRight(min(int(counts), MAX_BITS + 1)), x)
    require(counts.max() < MAX_BITS, f"an array of shifts must stay below {MAX_BITS}")
    return apply(FloorDivide(), x, public(1 << counts))


@spells(np.floor_divide)
def _floor_divide(a: Value, b: Value) -> Value:
    if isinstance(b.operation, PublicValue) and not b.ndim and b.least > 0 and b.least.bit_count() == 1:
        return apply(ShiftRight(b.least.bit_length() - 1), a)
    return apply(FloorDivide(), a, b)


def _counts(count: Value, name: str) -> np.ndarray:
    require(
        count.array is not None, f"{name} is public, so it cannot depend on the input; use deadpan.lookup"
    )
    require(count.least >= 0, f"{name} cannot be negative")
    return count.constant.astype(np.int64)

"""Comparisons, operations on their results, and choices between two values."""

from typing import Any

import numpy as np

from ..node import Bounds, Node, Operation, Shape, common_width, require
from ..value import Value, apply, as_value, public, spells
from ..work import Comparisons, Work
from .arithmetic import Elementwise, Subtract, Unary, subtract, total


class Predicate(Operation, frozen=True):
    """An operation whose result is 0 or 1."""

    abstract = True

    def fixed_range(self, *shapes: Shape) -> tuple[int, int]:
        return 0, 1


class IsNegative(Unary, Predicate, frozen=True):
    """a < b is recorded as the sign of a − b, so that a difference of shares enters a circuit only once."""

    @property
    def name(self) -> str:
        return "less"

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x < 0

    def cost(self, result: Node, x: Node) -> Work:
        return Work((Comparisons(result.size, x.bits, in_circuit=False),))


class IsZero(Unary, Predicate, frozen=True):
    @property
    def name(self) -> str:
        return "equal"

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x == 0

    def cost(self, result: Node, x: Node) -> Work:
        return Work((Comparisons(2 * result.size, x.bits + 1, in_circuit=False),), result.size * (x.bits - 1))


class Not(Unary, Predicate, frozen=True):
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return 1 - x


class And(Elementwise, Predicate, frozen=True):
    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a & b

    def cost(self, result: Node, *operands: Node) -> Work:
        return Work(gates=result.size, products=result.size)


class Xor(Elementwise, Predicate, frozen=True):
    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a ^ b

    def cost(self, result: Node, *operands: Node) -> Work:
        return Work(products=result.size)


class Where(Operation, frozen=True):
    """The second operand where the first is 1, and the third where it is 0."""

    def result_shape(self, condition: Shape, a: Shape, b: Shape) -> Shape:
        return np.broadcast_shapes(condition, a, b)

    def evaluate(self, condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(condition, a.astype(np.int64), b)

    def bounds(self, condition: Value, a: Value, b: Value) -> Bounds:
        return np.minimum(a.low, b.low), np.maximum(a.high, b.high)

    def cost(self, result: Node, *operands: Node) -> Work:
        return Work(gates=result.size * result.bits, products=result.size)


class Minimum(Elementwise, frozen=True):
    hides_constants = False

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.minimum(a, b)

    def cost(self, result: Node, a: Node, b: Node) -> Work:
        return Work((Comparisons(result.size, common_width(a, b).bits, result.bits),))


class Maximum(Minimum, frozen=True):
    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.maximum(a, b)


class Absolute(Unary, frozen=True):
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return abs(x)

    def bounds(self, x: Value) -> Bounds:
        return abs(np.clip(0, x.low, x.high)), np.maximum(-x.low, x.high)

    def cost(self, result: Node, x: Node) -> Work:
        signs = Comparisons(result.size, x.bits, result.bits, in_circuit=False)
        return Work((signs,), result.size * (result.bits - 1))


@spells(np.less)
def _less(a: Value, b: Value) -> Value:
    return apply(IsNegative(), apply(Subtract(), a, b), boolean=True)


@spells(np.greater)
def _greater(a: Value, b: Value) -> Value:
    return _less(b, a)


@spells(np.greater_equal)
def _greater_equal(a: Value, b: Value) -> Value:
    return _not(_less(a, b))


@spells(np.less_equal)
def _less_equal(a: Value, b: Value) -> Value:
    return _not(_less(b, a))


@spells(np.equal)
def _equal(a: Value, b: Value) -> Value:
    return apply(IsZero(), apply(Subtract(), a, b), boolean=True)


@spells(np.not_equal)
def _not_equal(a: Value, b: Value) -> Value:
    return _not(_equal(a, b))


def _truth(x: Any) -> Value:
    """Whether each element is not zero."""
    x = as_value(x)
    if x.array is not None:
        return x if x.boolean else as_value(x.array != 0)
    return x if x.public_range == (0, 1) else _not(apply(IsZero(), x, boolean=True))


@spells(np.logical_not)
def _not(x: Any) -> Value:
    return apply(Not(), _truth(x), boolean=True)


@spells(np.logical_and)
def _and(a: Any, b: Any) -> Value:
    return apply(And(), _truth(a), _truth(b), boolean=True)


@spells(np.logical_or)
def _or(a: Any, b: Any) -> Value:
    return _not(_and(_not(a), _not(b)))


@spells(np.logical_xor)
def _xor(a: Any, b: Any) -> Value:
    return apply(Xor(), _truth(a), _truth(b), boolean=True)


def _spell_bitwise(function: np.ufunc, logical: Any) -> None:
    @spells(function)
    def record(a: Value, b: Value) -> Value:
        complaint = (
            "& | ^ take the results of comparisons; for the low bits of a number write x - (x >> k << k)"
        )
        require(min(a.least, b.least) >= 0 and max(a.greatest, b.greatest) <= 1, complaint)
        result = logical(a, b)
        result.boolean = a.boolean and b.boolean
        return result


_spell_bitwise(np.bitwise_and, _and)
_spell_bitwise(np.bitwise_or, _or)
_spell_bitwise(np.bitwise_xor, _xor)


@spells(np.invert)
def _invert(x: Value) -> Value:
    return _not(x) if x.boolean else subtract(public(-1), x)


@spells(np.any)
def _any(x: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return _not(_all(_not(x), axis, keepdims=keepdims))


@spells(np.all)
def _all(x: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return apply(IsZero(), total(_not(x), axis, keepdims=keepdims), boolean=True)


@spells(np.where)
def where(condition: Any, a: Any, b: Any) -> Value:
    a, b = as_value(a), as_value(b)
    return apply(Where(), _truth(condition), a, b, boolean=a.boolean and b.boolean)


@spells(np.minimum)
def minimum(a: Any, b: Any) -> Value:
    a, b = as_value(a), as_value(b)
    return apply(Minimum(), a, b, boolean=a.boolean and b.boolean)


@spells(np.maximum)
def maximum(a: Any, b: Any) -> Value:
    a, b = as_value(a), as_value(b)
    return apply(Maximum(), a, b, boolean=a.boolean and b.boolean)


@spells(np.clip)
def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Value:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    x = as_value(x) if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


@spells(np.absolute)
def _absolute(x: Value) -> Value:
    return apply(Absolute(), x, boolean=x.boolean)


@spells(np.sign)
def _sign(x: Value) -> Value:
    zero = as_value(public(0))
    return apply(Subtract(), _less(zero, x), _less(x, zero))

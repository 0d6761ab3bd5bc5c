"""Comparisons, operations on their results, and choices between two values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..node import Bounds, Node, Operation, Shape, common_width, require
from ..value import Value, apply, as_value, implements, public
from ..work import Comparisons, Work
from .arithmetic import Elementwise, Subtract, Unary, subtract, total


class Predicate(Operation, frozen=True):
    """An operation whose result is 0 or 1."""

    abstract = True

    def fixed_range(self, *shapes: Shape) -> tuple[int, int]:
        return 0, 1


class IsNegative(Unary, Predicate, frozen=True):
    """Whether x < 0.

    a < b is recorded as the sign of a − b, so that a difference of shares enters a circuit only once.
    """

    @property
    def name(self) -> str:
        return "less"

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x < 0

    def cost(self, result: Node, x: Node) -> Work:
        return Work((Comparisons(result.size, x.bits, in_circuit=False),))


class IsZero(Unary, Predicate, frozen=True):
    """Whether x = 0."""

    @property
    def name(self) -> str:
        return "equal"

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x == 0

    def cost(self, result: Node, x: Node) -> Work:
        signs = Comparisons(2 * result.size, x.bits + 1, in_circuit=False)
        return Work((signs,), gates=result.size * (x.bits - 1))


class Not(Unary, Predicate, frozen=True):
    """The opposite of a bit."""

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return 1 - x


class And(Elementwise, Predicate, frozen=True):
    """The AND of two bits."""

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a & b

    def cost(self, result: Node, *operands: Node) -> Work:
        return Work(gates=result.size, products=result.size)


class Xor(Elementwise, Predicate, frozen=True):
    """The exclusive OR of two bits."""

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


class Cut(NamedTuple):
    """A public number whose lowest bits, as it is held, are `zeros`. A comparison with it can skip them."""

    value: int
    zeros: int


class Minimum(Elementwise, frozen=True):
    """The lesser of a and b."""

    hides_constants = False

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.minimum(a, b)

    def cost(self, result: Node, a: Node, b: Node) -> Work:
        bits = common_width(a, b).bits
        comparisons = Comparisons(result.size, bits, moved_bits=result.bits)
        cut = self.round_cut(a, b)
        if cut is None:
            return Work((comparisons,))
        gates = result.size * (bits - cut.zeros + result.bits)
        return Work((comparisons._replace(in_circuit=False),), gates)

    def round_cut(self, a: Node, b: Node) -> Cut | None:
        """If b is one public number, as in a ReLU or a clip, return the cheapest value to compare a with.

        A tie may go either way, so b + 1 serves as well as b. One of the two is even.
        """
        base = common_width(a, b).base
        if b.low != b.high or not a.low < b.low < a.high:
            return None
        from_base = b.low - base + (b.low - base) % 2
        lowest_set_bit = from_base & -from_base
        return Cut(base + from_base, zeros=lowest_set_bit.bit_length() - 1)


class Maximum(Minimum, frozen=True):
    """The greater of a and b."""

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.maximum(a, b)


class Absolute(Unary, frozen=True):
    """The magnitude |x|."""

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return abs(x)

    def bounds(self, x: Value) -> Bounds:
        nearest_to_zero = np.clip(0, x.low, x.high)
        return abs(nearest_to_zero), np.maximum(-x.low, x.high)

    def cost(self, result: Node, x: Node) -> Work:
        signs = Comparisons(result.size, x.bits, moved_bits=result.bits, in_circuit=False)
        return Work((signs,), gates=result.size * (result.bits - 1))


@implements(np.less)
def _less(a: Value, b: Value) -> Value:
    return apply(IsNegative(), apply(Subtract(), a, b), boolean=True)


@implements(np.greater)
def _greater(a: Value, b: Value) -> Value:
    return _less(b, a)


@implements(np.greater_equal)
def _greater_equal(a: Value, b: Value) -> Value:
    return _not(_less(a, b))


@implements(np.less_equal)
def _less_equal(a: Value, b: Value) -> Value:
    return _not(_less(b, a))


@implements(np.equal)
def _equal(a: Value, b: Value) -> Value:
    return apply(IsZero(), apply(Subtract(), a, b), boolean=True)


@implements(np.not_equal)
def _not_equal(a: Value, b: Value) -> Value:
    return _not(_equal(a, b))


def _truth(x: Any) -> Value:
    """Record whether each element is not zero."""
    x = as_value(x)
    if x.array is not None:
        return x if x.boolean else as_value(x.array != 0)
    return x if x.public_range == (0, 1) else _not(apply(IsZero(), x, boolean=True))


@implements(np.logical_not)
def _not(x: Any) -> Value:
    return apply(Not(), _truth(x), boolean=True)


@implements(np.logical_and)
def _and(a: Any, b: Any) -> Value:
    return apply(And(), _truth(a), _truth(b), boolean=True)


@implements(np.logical_or)
def _or(a: Any, b: Any) -> Value:
    return _not(_and(_not(a), _not(b)))


@implements(np.logical_xor)
def _xor(a: Any, b: Any) -> Value:
    return apply(Xor(), _truth(a), _truth(b), boolean=True)


def _implement_bitwise(function: np.ufunc, logical: Callable[[Value, Value], Value]) -> None:
    @implements(function)
    def record(a: Value, b: Value) -> Value:
        require(
            all(x.least >= 0 and x.greatest <= 1 for x in (a, b)),
            "& | ^ take the results of comparisons; for the low bits of a number write x - (x >> k << k)",
        )
        result = logical(a, b)
        result.boolean = a.boolean and b.boolean
        return result


_implement_bitwise(np.bitwise_and, _and)
_implement_bitwise(np.bitwise_or, _or)
_implement_bitwise(np.bitwise_xor, _xor)


@implements(np.invert)
def _invert(x: Value) -> Value:
    return _not(x) if x.boolean else subtract(public(-1), x)


@implements(np.any)
def _any(x: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return _not(_all(_not(x), axis, keepdims=keepdims))


@implements(np.all)
def _all(x: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return apply(IsZero(), total(_not(x), axis, keepdims=keepdims), boolean=True)


@implements(np.where)
def where(condition: Any, a: Any, b: Any) -> Value:
    """Record `np.where`."""
    a, b = as_value(a), as_value(b)
    return apply(Where(), _truth(condition), a, b, boolean=a.boolean and b.boolean)


@implements(np.minimum)
def minimum(a: Any, b: Any) -> Value:
    """Record `np.minimum`."""
    a, b = as_value(a), as_value(b)
    return apply(Minimum(), a, b, boolean=a.boolean and b.boolean)


@implements(np.maximum)
def maximum(a: Any, b: Any) -> Value:
    """Record `np.maximum`."""
    a, b = as_value(a), as_value(b)
    return apply(Maximum(), a, b, boolean=a.boolean and b.boolean)


@implements(np.clip)
def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Value:
    # NumPy has two names for each limit.
    low = min if a_min is None else a_min
    high = max if a_max is None else a_max
    x = as_value(x) if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


@implements(np.absolute)
def _absolute(x: Value) -> Value:
    return apply(Absolute(), x, boolean=x.boolean)


@implements(np.sign)
def _sign(x: Value) -> Value:
    zero = as_value(public(0))
    return apply(Subtract(), _less(zero, x), _less(x, zero))

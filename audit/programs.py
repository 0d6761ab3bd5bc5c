"""Draws random NumPy programs that a plan can hold, for property tests and audits."""

import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..protocol.plan.integers import TooWide
from ..protocol.plan.node import Input
from ..protocol.plan.operations.indexing import lookup
from ..protocol.plan.operations.maps import l1_distances, squared_distances
from ..protocol.plan.operations.selections import top_k, vote
from ..protocol.plan.plan import Plan
from ..protocol.plan.tracing import trace
from ..protocol.plan.value import Value, public

RANGES = [(0, 1), (0, 3), (0, 15), (0, 255), (-8, 7), (-5, 10), (3, 9), (-300, -1), (0, 2**20)]
SHAPES = [(1,), (3,), (5,), (2, 3), (4, 2), (2, 1, 3), ()]
MOST_ELEMENTS, MOST_AXES = 60, 4
BINARY = [np.add, np.subtract, np.multiply, np.minimum, np.maximum]
BINARY += [np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal]
NOT_PAILLIER = (
    "call_shift_right",
    "call_divide",
    "call_divide_by_secret",
    "call_lookup",
    "call_pick",
    "call_l1",
)

Call = tuple[Callable[..., Any], tuple[int, ...]]
"""A function, and the numbers of the earlier values that it takes."""


@dataclass(frozen=True)
class Program:
    """A straight line of NumPy calls. `names` says what they are."""

    seed: int
    shape: tuple[int, ...]
    range: tuple[int, int]
    names: list[str]
    calls: list[Call]
    outputs: list[int]

    def function(self, x: Any) -> tuple[Any, ...]:
        """Run the program. On an array of Python's integers, no step can wrap."""
        values = [x]
        for call, arguments in self.calls:
            result = call(*(values[index] for index in arguments))
            if not isinstance(result, Value):
                result = np.asarray(result)
                result = result if result.dtype == bool else result.astype(object)
            values.append(result)
        return tuple(values[index] for index in self.outputs)

    def plan(self) -> Plan:
        """Trace the program."""
        return trace(self.function, shape=self.shape, range=self.range)

    def __repr__(self) -> str:
        return f"<Program {self.seed} on {self.shape} in {self.range}: {', '.join(self.names)}>"


def random_program(seed: int, steps: int, paillier: bool = False, secrets_seed: int | None = None) -> Program:
    """Draw a program. Another `secrets_seed` gives the same calls with other constants, where they fit."""
    draws = _Draws(seed, seed if secrets_seed is None else secrets_seed)
    shape = draws.pick(SHAPES)
    low, high = draws.pick(RANGES)
    methods = [name for name in vars(_Draws) if name.startswith("call_")]
    if paillier:
        methods = [name for name in methods if name not in NOT_PAILLIER]

    values, names, calls = [Value(Input(shape, low, high))], [], []
    while len(calls) < steps:
        method = draws.pick(methods)
        first, second = draws.operands(values)
        function = getattr(draws, method)(values[first])
        if function is None:
            continue
        arguments = (first,) if len(inspect.signature(function).parameters) == 1 else (first, second)
        try:
            result = function(*(values[index] for index in arguments))
        except TooWide:
            continue
        if result.size <= MOST_ELEMENTS and result.ndim <= MOST_AXES:
            values.append(result)
            names.append(method.removeprefix("call_"))
            calls.append((function, arguments))

    # The last value is always an output. Half of the programs have a second one.
    second_output = draws.below(steps + 1)
    outputs = [steps, second_output] if draws.coin() else [steps]
    return Program(seed, shape, (low, high), names, calls, outputs)


class _Draws:
    """Draws the calls of one program.

    Each `call_` method takes a traced value `x`. It returns a function whose first argument is like `x`,
    and which may take a second. It returns None if it has no function for such a value.
    """

    def __init__(self, seed: int, secrets_seed: int) -> None:
        self.choices = np.random.default_rng([seed, 0])
        self.secrets = np.random.default_rng([secrets_seed, 1])

    def below(self, limit: int) -> int:
        return int(self.choices.integers(limit))

    def pick(self, options: Any) -> Any:
        return options[self.below(len(options))]

    def coin(self) -> bool:
        return self.below(2) == 1

    def operands(self, values: list[Value]) -> tuple[int, int]:
        """Return the index of a value, most often a recent one, and of another that broadcasts with it."""
        steps_back = (int(self.choices.geometric(0.7)) - 1) % len(values)
        first = len(values) - 1 - steps_back
        fitting = [i for i, value in enumerate(values) if _broadcasts(value.shape, values[first].shape)]
        return first, self.pick(fitting)

    def secret(self, *shape: int, low: int | None = None, high: int | None = None) -> np.ndarray:
        """Draw a secret constant. Small values give ties, and half of all lie at an end of their range."""
        reach = self.pick([1, 3, 100, 5000])
        least = -reach if low is None else low
        greatest = reach if high is None else high
        ends = self.secrets.choice([least, greatest], shape)
        is_at_an_end = self.secrets.integers(2, size=shape)
        return np.where(is_at_an_end, ends, self.secrets.integers(least, greatest + 1, shape))

    def constant(self, x: Value, **limits: int) -> Any:
        """Draw an array that broadcasts with x. It is secret two times in three, and else public."""
        shape = self.pick([(), x.shape, x.shape[-1:], (2, *x.shape), (*x.shape[:-1], 1)])
        if self.below(3):
            return self.secret(*shape, **limits)
        return public(self.choices.integers(limits.get("low", -9), limits.get("high", 9) + 1, shape))

    def axis(self, x: Value) -> int | None:
        return self.pick([None, *range(-x.ndim, x.ndim)])

    def call_with_constant(self, x: Value) -> Any:
        function, c = self.pick(BINARY), self.constant(x)
        return (lambda a: function(_number(a), c)) if self.coin() else (lambda a: function(c, _number(a)))

    def call_binary(self, x: Value) -> Any:
        function = self.pick(BINARY)
        return lambda a, b: function(_number(a), b)

    def call_unary(self, x: Value) -> Any:
        function = self.pick(
            [abs, operator.neg, operator.invert, np.square, np.sign, lambda a: a**3, lambda a: a << 2]
        )
        return lambda a: function(_number(a))

    def call_logic(self, x: Value) -> Any:
        function = self.pick([operator.and_, operator.or_, operator.xor, operator.add, operator.mul])
        c = self.secret(*x.shape)
        return lambda a, b: function(np.greater(a, c), ~np.equal(a, b))

    def call_where(self, x: Value) -> Any:
        c, d = self.secret(*x.shape), self.secret()
        return self.pick(
            [
                lambda a, b: np.where(np.less(a, c), a, b),
                lambda a: np.where(a, c, d),
                lambda a, b: np.greater(a, d) * _number(b),
            ]
        )

    def call_clip(self, x: Value) -> Any:
        low, high = self.secret(high=0), self.secret(*x.shape, low=0)
        return lambda a: np.clip(a, low, high)

    def call_shift_right(self, x: Value) -> Any:
        count = self.pick([0, 1, 3, 9, 70])
        return lambda a: _number(a) >> count

    def call_divide(self, x: Value) -> Any:
        divisor = self.constant(x, **self.pick([{"low": 1, "high": 8}, {"low": -300, "high": -1}]))
        return lambda a: _number(a) // divisor

    def call_divide_by_secret(self, x: Value) -> Any:
        sign = public(self.pick([1, -1]))
        return lambda a, b: _number(a) // (np.maximum(_number(b), 1) * sign)

    def call_matmul(self, x: Value) -> Any:
        if x.ndim == 0:
            return None
        rows = 1 + self.below(4)
        inner = x.shape[0] if x.ndim == 1 else x.shape[-2]
        stacked = (2, *[1] * (x.ndim - 2), rows, inner)
        left = self.secret(*self.pick([(rows, inner), (inner,), stacked]))
        right = self.secret(*self.pick([(x.shape[-1], rows), (x.shape[-1],)]))
        offsets = self.secret()

        def with_itself(a: Any) -> Any:
            return _number(a) @ (a if x.ndim == 1 else np.swapaxes(a, -1, -2))

        return self.pick([lambda a: left @ a + offsets, lambda a: (a - offsets) @ right, with_itself])

    def call_reduce(self, x: Value) -> Any:
        function = self.pick([np.sum, np.sum, np.min, np.max, np.argmin, np.argmax, np.any, np.all])
        axis, keepdims = self.axis(x), self.coin()
        return lambda a: function(a, axis=axis, keepdims=keepdims)

    def call_sort(self, x: Value) -> Any:
        axis, k, positions = self.axis(x), 1 + self.below(x.size), self.coin()
        return self.pick(
            [
                lambda a: np.sort(a, axis),
                lambda a: np.argsort(a, axis, kind="stable"),
                lambda a: top_k(a.ravel(), k, positions=positions),
            ]
        )

    def call_rearrange(self, x: Value) -> Any:
        options = [lambda a: a.T, lambda a: a.reshape(1, -1), lambda a: a.ravel(), lambda a: np.repeat(a, 2)]
        return self.pick([*options, lambda a: np.broadcast_to(a, (2, *a.shape))])

    def call_join(self, x: Value) -> Any:
        axis, c = self.below(x.ndim + 1), self.secret(*x.shape)
        return self.pick(
            [lambda a: np.stack([a, c, a], axis), lambda a, b: np.concatenate([a.ravel(), b.ravel()])]
        )

    def call_index(self, x: Value) -> Any:
        shape, key = self.pick([(), (2,), (2, 1)]), []
        for length in x.shape:
            indices = self.secret(*shape, low=-length, high=length - 1)
            in_view = public(self.choices.integers(-length, length, shape))
            key.append(
                self.pick(
                    [slice(None), slice(None, None, -1), slice(self.below(length), None, 2), indices, in_view]
                )
            )
        key.insert(self.below(len(key) + 1), self.pick([None, Ellipsis]))
        return lambda a: a[tuple(key)]

    def call_lookup(self, x: Value) -> Any:
        length = self.pick([1, 3, 16, 20, 64])
        table, low = self.secret(length, *self.pick([(), (2,)])), self.pick([0, -length])
        return lambda a: lookup(table, np.clip(_number(a), low, length - 1))

    def call_pick(self, x: Value) -> Any:
        labels = self.secret(x.size, low=0)
        return self.pick(
            [
                lambda a: lookup(labels, np.argmin(a)),
                lambda a, b: lookup(a.ravel(), np.argmax(b) // public(b.size) + np.argmin(a)),
            ]
        )

    def call_distances(self, x: Value) -> Any:
        gallery = self.secret(1 + self.below(4), x.size)
        return self.pick(
            [
                lambda a: squared_distances(gallery, a.ravel()),
                lambda a: ((gallery - a.ravel()) ** 2).sum(axis=1),
            ]
        )

    def call_l1(self, x: Value) -> Any:
        gallery = self.secret(1 + self.below(4), x.size, low=0, high=self.pick([1, 3, 300]))
        return self.pick(
            [lambda a: l1_distances(gallery, a.ravel()), lambda a: abs(a.ravel() - gallery).sum(axis=1)]
        )

    def call_vote(self, x: Value) -> Any:
        if not x.ndim:
            return None
        labels, k = self.secret(x.shape[-1], low=0, high=2), 1 + self.below(x.shape[-1])
        threshold = int(self.secret())
        return self.pick(
            [
                lambda a: vote(a, labels, k, classes=3),
                lambda a: vote(a, labels, classes=4, threshold=threshold),
            ]
        )


def _number(x: Any) -> Any:
    """Convert booleans to integers, because NumPy refuses some arithmetic on them."""
    return x.astype(int).astype(object) if x.dtype == bool else x


def _broadcasts(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    return all(a == b or a == 1 or b == 1 for a, b in zip(reversed(first), reversed(second), strict=False))

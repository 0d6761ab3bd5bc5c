"""The stand-in for an array that a function is traced with. It records each operation, and its bounds."""

import math
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...arithmetic import ceil_div
from ...errors import UsageError
from .integers import NO_FLOATS, as_integers, check_range, narrowed
from .node import ANY_VALUE, MAX_AXES, MAX_BITS, Bounds, Operation, PublicValue, Range, ServerValue, Width

F = TypeVar("F", bound=Callable[..., Any])

MAX_ELEMENTS = 1 << 26
"""The most elements in any one array that depends on the input."""
IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}
"""For each NumPy function that can be traced, the function that records it."""
current_phase: ContextVar[str] = ContextVar("phase", default="")

NO_BRANCHES = "a plan cannot branch on a secret; write np.where(condition, a, b), and & | ~ for and, or, not"
NO_CONVERSION = (
    "a secret cannot become a plain number or array; to index an array with it, write"
    " deadpan.lookup(table, index), and to collect secrets, np.stack"
)


def implements(*functions: Any) -> Callable[[F], F]:
    """Make the decorated function stand for these NumPy functions when an argument is being traced."""

    def register(record: F) -> F:
        IMPLEMENTATIONS.update(dict.fromkeys(functions, record))
        return record

    return register


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a method out of a NumPy function."""
    return lambda self, *arguments, **options: function(self, *arguments, **options)


@dataclass
class Memory:
    """Stands for the memory that a NumPy array shares with its views, and counts the writes to it.

    Tracing `h += 1` gives h a new `Value`, where NumPy would change every other name for that memory too.
    The count lets the use of such a name be refused.
    """

    writes: int = 0


class Value(NDArrayOperatorsMixin):
    """A node of the graph while it is being built. `array` is the value of a constant, and None otherwise."""

    def __init__(
        self, operation: Operation, operands: tuple["Value", ...] = (), array: np.ndarray | None = None
    ) -> None:
        self.operation, self.operands, self.array = operation, operands, array
        self.phase = current_phase.get() if operands else ""
        self.shape = operation.result_shape(*(operand.shape for operand in operands))
        if array is None and (self.size > MAX_ELEMENTS or self.ndim > MAX_AXES):
            raise UsageError(
                f"an array may have {MAX_ELEMENTS:,} elements on {MAX_AXES} axes, not {self.shape}"
            )
        self.boolean = isinstance(operation, ServerValue) and operation.boolean
        """Whether NumPy would give it the type bool, on which some operators mean something else."""
        self.bounds_are_public = _bounds_are_public(operation, operands)
        self._bounds = self._find_bounds()
        self.least, self.greatest = int(self._bounds[0].min()), int(self._bounds[1].max())
        check_range(operation.name, self.least, self.greatest)
        self.public_range = self._find_public_range()
        """The range that the spec will show."""
        self.memory, self.writes_seen = Memory(), 0

    def share_memory_with(self, base: "Value") -> None:
        """Note that NumPy would make this value a view of `base`."""
        self.memory, self.writes_seen = base.memory, base.writes_seen

    def _find_public_range(self) -> Range:
        if self.bounds_are_public:
            return Range(self.least, self.greatest)
        # Bounds that follow from a secret are rounded up to a multiple of 4 bits.
        bits, signed = Width.holding(self.least, self.greatest)
        rounded = Width(min(4 * ceil_div(bits, 4), MAX_BITS + 1), signed)
        # A client can work this range out for itself, so keeping within it shows nothing more.
        implied = self.operation.implied_range(*(operand.known_range for operand in self.operands))
        return Range(max(rounded.base, implied.low), min(rounded.top, implied.high))

    def _find_bounds(self) -> Bounds:
        if self.boolean:
            low, high = 0, 1
        elif self.array is not None:
            low = high = self.array
        else:
            low, high = self.operation.bounds(*self.operands)
        return np.asarray(low), np.asarray(high)

    @property
    def low(self) -> np.ndarray:
        """The least value of each element, over all valid inputs."""
        return np.broadcast_to(self._bounds[0].astype(np.int64, copy=False), self.shape)

    @property
    def high(self) -> np.ndarray:
        """The greatest value of each element, over all valid inputs."""
        return np.broadcast_to(self._bounds[1].astype(np.int64, copy=False), self.shape)

    @property
    def magnitude(self) -> np.ndarray:
        """The greatest magnitude of each element, as floats, whose products cannot wrap."""
        return np.maximum(-self.low, self.high).astype(float)

    @property
    def is_hidden(self) -> bool:
        """Whether it is one of the server's arrays, and one whose range is a secret too."""
        return self.array is not None and not self.bounds_are_public

    @property
    def known_range(self) -> Range:
        """The range that a client can count on, whichever operation reads the value."""
        return ANY_VALUE if self.is_hidden else self.public_range

    @property
    def public_width(self) -> Width:
        """The width that the spec will show."""
        return Width.holding(*self.public_range)

    @property
    def constant(self) -> np.ndarray:
        """The array of a value that is known to be a constant."""
        assert self.array is not None
        return self.array

    # The rest is the part of an array's interface that can be traced, and refusals of the remainder.

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(bool if self.boolean else np.int64)

    @property
    def T(self) -> "Value":
        return IMPLEMENTATIONS[np.transpose](self)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: tuple = (), **options: Any
    ) -> Any:
        if method != "__call__" or options:
            raise UsageError(f"np.{ufunc.__name__} can be traced only as a plain call, with no options")
        result = self.__array_function__(ufunc, (), tuple(map(as_value, inputs)), {})
        for target in out:
            if target is not inputs[0]:
                raise UsageError("`out` cannot be traced; assign the result to a name")
            if not isinstance(target, Value):
                raise UsageError("a secret cannot be written into a plain array; write t = t + x, not t += x")
            # NumPy's single numbers are never changed in place.
            if target.ndim > 0:
                target.memory.writes += 1
        return result

    def __array_function__(self, function: Any, types: Any, arguments: tuple, options: dict[str, Any]) -> Any:
        if function not in IMPLEMENTATIONS:
            raise UsageError(_missing(function.__name__))
        try:
            return IMPLEMENTATIONS[function](*arguments, **options)
        except UsageError:
            raise
        except (TypeError, ValueError, IndexError) as error:
            raise UsageError(f"{function.__name__} cannot be traced with these arguments: {error}") from None

    def __getitem__(self, key: Any) -> "Value":
        return self.__array_function__(operator.getitem, (), (self, key), {})

    def __len__(self) -> int:
        if not self.shape:
            raise UsageError("a single number has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Value"]:
        return (self[public(position)] for position in range(len(self)))

    def reshape(self, *shape: Any) -> "Value":
        return np.reshape(self, _one_or_several(shape))  # pyright: ignore

    def transpose(self, *axes: Any) -> "Value":
        return np.transpose(self, _one_or_several(axes) if axes else None)  # pyright: ignore

    def astype(self, dtype: Any) -> "Value":
        """Convert to bool, or to any integer type that holds every value. Later steps still never wrap."""
        kind = np.dtype(dtype).kind
        if kind == "b":
            return self != 0
        if kind not in "iuO":
            raise UsageError(NO_FLOATS)
        if kind != "O" and not np.iinfo(dtype).min <= self.least <= self.greatest <= np.iinfo(dtype).max:
            raise UsageError(f"values from {self.least} to {self.greatest} would wrap in {np.dtype(dtype)}")
        if isinstance(self.operation, ServerValue):
            return as_value(self.constant.astype(np.int64))
        copy = self.copy()
        copy.boolean = False
        return copy

    all, any, sum, dot = map(_method, (np.all, np.any, np.sum, np.dot))
    min, max, argmin, argmax = map(_method, (np.min, np.max, np.argmin, np.argmax))
    argsort, clip, copy, take = map(_method, (np.argsort, np.clip, np.copy, np.take))
    ravel, squeeze, swapaxes, repeat = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.repeat))

    def flatten(self) -> "Value":
        return self.ravel().copy()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        if name == "sort":
            raise UsageError("write np.sort(x), not x.sort()")
        raise UsageError(_missing(name))

    def __bool__(self) -> NoReturn:
        raise UsageError(NO_BRANCHES)

    def __float__(self) -> NoReturn:
        raise UsageError(NO_FLOATS)

    def __index__(self) -> NoReturn:
        raise UsageError(NO_CONVERSION)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise UsageError(NO_CONVERSION)

    def __setitem__(self, *_: Any) -> NoReturn:
        raise UsageError("a plan cannot write into an array; build a new one with np.where or np.concatenate")

    def __repr__(self) -> str:
        return f"<traced {self.operation.name} of shape {self.shape}>"


class PublicArray(NDArrayOperatorsMixin):
    """An array that is marked public. Anything worked out from it is an ordinary array, and so is secret."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(x, Value) for x in inputs):
            return NotImplemented
        arrays = [x.array if isinstance(x, PublicArray) else x for x in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __index__(self) -> int:
        return operator.index(self.array)

    def __getitem__(self, key: Any) -> Any:
        return self.array[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "array":
            raise AttributeError(name)
        return getattr(self.array, name)


def public(values: Any) -> Any:
    """Mark a number or an array as one that the client may see, which often makes it cheaper to use.

    The result acts as the array does. It is shown in the plan's spec.
    """
    return PublicArray(as_integers(values))


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Name the operations traced inside the block. Costs and findings are reported under the name."""
    if not re.fullmatch(r"[\w .-]{1,40}", name):
        raise UsageError("a phase's name is 1 to 40 letters, digits, spaces, dots and dashes")
    outer = current_phase.get()
    token = current_phase.set(f"{outer}/{name}" if outer else name)
    try:
        yield
    finally:
        current_phase.reset(token)


def as_value(x: Any) -> Value:
    """Return x as a `Value`. What is not being traced is the server's secret, unless it is marked public."""
    if isinstance(x, Value):
        if x.writes_seen != x.memory.writes:
            raise UsageError("this array was changed in place under another name; write h = h + ..., not +=")
        return x
    if isinstance(x, PublicArray):
        numbers = x.array.astype("<i8")
        value = Value(PublicValue(numbers.shape, numbers.tobytes()), array=numbers)
        value.boolean = x.array.dtype == bool
        return value
    array = as_integers(x)
    return Value(ServerValue(array.shape, boolean=array.dtype == bool), array=narrowed(array))


def derived(array: np.ndarray, *sources: Value) -> Value:
    """Return a constant that was worked out from others. It is public only if they all are."""
    is_public = all(isinstance(source.operation, PublicValue) for source in sources)
    return as_value(public(array) if is_public else array)


def apply(operation: Operation, *operands: Any, boolean: bool = False) -> Value:
    """Record one operation. On constants alone, it is worked out now and the result is a constant."""
    values = tuple(map(as_value, operands))
    # This checks the operands' shapes and bounds, which constants need too.
    result = Value(operation, values)
    if all(value.array is not None for value in values):
        array = np.asarray(operation.evaluate(*(value.constant.astype(np.int64) for value in values)))
        return derived(array.astype(bool if boolean else np.int64), *values)
    result.boolean = boolean
    return result


def plain_if_known(value: Value) -> Any:
    """Turn a constant back into an array or a number, so that deadpan's functions work outside a trace."""
    if value.array is None:
        return value
    return value.array.astype(value.dtype)[()]


def _bounds_are_public(operation: Operation, operands: tuple[Value, ...]) -> bool:
    if isinstance(operation, ServerValue):
        return operation.boolean
    is_fixed = operation.fixed_range(*(operand.shape for operand in operands)) is not None
    return is_fixed or all(operand.bounds_are_public for operand in operands)


def _one_or_several(arguments: tuple) -> Any:
    """Read the arguments of a method that takes either `f(a, b)` or `f((a, b))`."""
    return arguments[0] if len(arguments) == 1 else arguments


def _missing(name: str) -> str:
    advice = {
        "divide": "write // or >>, as a plan holds only integers",
        "mean": "write x.sum() // deadpan.public(n)",
        "remainder": "write x - x // d * d",
    }.get(name, "write it with the operations that a plan has, or as a table with deadpan.lookup")
    return f"np.{name} cannot be traced; {advice}"

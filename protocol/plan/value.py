"""The stand-in for an array that a function is traced with. It records each operation, and its bounds."""

import math
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...arithmetic import ceil_div
from ...errors import UsageError
from .node import MAX_AXES, MAX_BITS, Bounds, Operation, PublicValue, ServerValue, Width

F = TypeVar("F", bound=Callable[..., Any])

MAX_ELEMENTS = 1 << 26
"""In any one array that depends on the input."""
SPELLINGS: dict[Any, Callable[..., Any]] = {}
"""For each NumPy function that can be traced, the function that records it."""
current_phase: ContextVar[str] = ContextVar("phase", default="")

NO_FLOATS = "a plan holds only integers; scale floats first, as in np.round(256 * weights).astype(int)"
NO_BRANCHES = "a plan cannot branch on a secret; write np.where(condition, a, b), and & | ~ for and, or, not"
NO_CONVERSION = (
    "a secret cannot become a plain number or array; to index an array with it, write"
    " deadpan.lookup(table, index), and to collect secrets, np.stack"
)


class TooWide(UsageError):
    """Some valid input would take a value past the limit."""

    def __init__(self, name: str, bits: int) -> None:
        super().__init__(
            f"the worst case of {name} needs {bits} bits and the limit is {MAX_BITS};"
            " lower --scale, or narrow the values before it with >> or np.clip"
        )


def spells(*functions: Any) -> Callable[[F], F]:
    """Make the decorated function stand for these NumPy functions when an argument is being traced."""

    def register(record: F) -> F:
        SPELLINGS.update(dict.fromkeys(functions, record))
        return record

    return register


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *arguments, **options: function(self, *arguments, **options)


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
        check_magnitude(operation.name, max(-self.least - 1, self.greatest))
        # A view shares this list with its base. Its length counts the writes to either.
        self.writes: list[None] = []
        self.writes_seen = 0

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
        return np.broadcast_to(self._bounds[1].astype(np.int64, copy=False), self.shape)

    @property
    def magnitude(self) -> np.ndarray:
        """In floating point, so that a product that is too large can be seen before it wraps."""
        return np.maximum(-self.low, self.high).astype(float)

    @property
    def public_range(self) -> tuple[int, int]:
        """What the spec says. Bounds that follow from a secret are rounded up to a multiple of 4 bits."""
        if self.bounds_are_public:
            return self.least, self.greatest
        bits, signed = Width.holding(self.least, self.greatest)
        rounded = Width(min(4 * ceil_div(bits, 4), MAX_BITS + 1), signed)
        return rounded.base, rounded.top

    @property
    def public_width(self) -> Width:
        return Width.holding(*self.public_range)

    @property
    def constant(self) -> np.ndarray:
        """The array of a value that is known to be a constant."""
        assert self.array is not None
        return self.array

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
        return SPELLINGS[np.transpose](self)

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
            if target.ndim:
                target.writes.append(None)
        return result

    def __array_function__(self, function: Any, types: Any, arguments: tuple, options: dict[str, Any]) -> Any:
        if function not in SPELLINGS:
            raise UsageError(_missing(function))
        try:
            return SPELLINGS[function](*arguments, **options)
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
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)  # pyright: ignore

    def transpose(self, *axes: Any) -> "Value":
        return np.transpose(self, (axes[0] if len(axes) == 1 else axes) or None)  # pyright: ignore

    def astype(self, dtype: Any) -> "Value":
        """Any integer type that holds every value will do. Later steps still never wrap, as in int64."""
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
        raise UsageError(
            "write np.sort(x), not x.sort()" if name == "sort" else _missing(getattr(np.ndarray, name))
        )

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


class Published(NDArrayOperatorsMixin):
    """What `public` returns. Anything worked out from it is an ordinary array, and so is secret again."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(x, Value) for x in inputs):
            return NotImplemented
        return getattr(ufunc, method)(
            *(x.array if isinstance(x, Published) else x for x in inputs), **options
        )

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
    return Published(_integers(values))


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
    """Anything that is not being traced is the server's secret, unless it is marked public."""
    if isinstance(x, Value):
        if x.writes_seen != len(x.writes):
            raise UsageError("this array was changed in place under another name; write h = h + ..., not +=")
        return x
    if isinstance(x, Published):
        value = Value(
            PublicValue(x.array.shape, x.array.astype("<i8").tobytes()), (), x.array.astype(np.int64)
        )
        value.boolean = x.array.dtype == bool
        return value
    array = _integers(x)
    return Value(ServerValue(array.shape, array.dtype == bool), (), _narrow(array))


def apply(operation: Operation, *operands: Any, boolean: bool = False) -> Value:
    """Record one operation. On constants alone, it is worked out now and the result is a constant."""
    values = tuple(map(as_value, operands))
    result = Value(operation, values)
    if all(value.array is not None for value in values):
        array = np.asarray(operation.evaluate(*(value.constant.astype(np.int64) for value in values)))
        array = array.astype(bool if boolean else np.int64)
        return as_value(public(array) if all(isinstance(v.operation, PublicValue) for v in values) else array)
    result.boolean = boolean
    return result


def plain_if_known(value: Value) -> Any:
    """What deadpan's own functions return, so that they work on ordinary arrays too."""
    return value if value.array is None else value.array.astype(value.dtype)[()]


def check_magnitude(name: str, magnitude: float, limit: int = MAX_BITS) -> None:
    """Refuse a value of `limit` bits or more."""
    if magnitude >= 1 << limit:
        raise TooWide(name, int(magnitude).bit_length())


def _bounds_are_public(operation: Operation, operands: tuple[Value, ...]) -> bool:
    if isinstance(operation, ServerValue):
        return operation.boolean
    is_fixed = operation.fixed_range(*(operand.shape for operand in operands)) is not None
    return is_fixed or all(operand.bounds_are_public for operand in operands)


def _integers(x: Any) -> np.ndarray:
    array = np.asarray(x)
    if not array.size:
        raise UsageError("a plan cannot hold an empty array")
    if array.dtype.kind not in "biu" and not (
        array.dtype == object and all(_is_whole(n) for n in array.flat)
    ):
        raise UsageError(NO_FLOATS)
    check_magnitude("a constant", max(-int(array.min()) - 1, int(array.max())))
    return array.astype(np.int64) if array.dtype in (object, np.uint64) else array


def _is_whole(number: Any) -> bool:
    return hasattr(number, "__index__")


def _narrow(array: np.ndarray) -> np.ndarray:
    """A copy in the smallest integer type, as a gallery may be large."""
    low, high = int(array.min()), int(array.max())
    kinds = np.uint8, np.int8, np.uint16, np.int16, np.int32, np.int64
    return array.astype(next(k for k in kinds if np.iinfo(k).min <= low and high <= np.iinfo(k).max))


def _missing(function: Any) -> str:
    name = function.__name__
    advice = {
        "divide": "write // or >>, as a plan holds only integers",
        "mean": "write x.sum() // deadpan.public(n)",
        "remainder": "write x - x // d * d",
    }.get(name, "write it with the operations that a plan has, or as a table with deadpan.lookup")
    return f"np.{name} cannot be traced; {advice}"

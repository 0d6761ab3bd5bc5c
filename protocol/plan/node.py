"""A plan is a graph. Each node applies one operation to earlier nodes, and gives an array of integers."""

import math
import re
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from msgspec import Meta, Struct

from ...errors import UsageError
from .work import Work

MAX_BITS = 60
"""No value of a plan reaches 2^60 in magnitude, so that sums of a few still fit a machine word."""
MAX_AXES = 8
MAX_ROWS = 1 << 20
"""In a matrix of the server's, and in a row of scores to be ranked."""
MAX_SIZE = 1 << 31

Shape = Annotated[tuple[Annotated[int, Meta(ge=1, le=MAX_SIZE)], ...], Meta(max_length=MAX_AXES)]
Integer = Annotated[int, Meta(ge=-(1 << MAX_BITS), lt=1 << MAX_BITS)]
Phase = Annotated[str, Meta(max_length=100, pattern=r"^[\w ./-]*\Z")]
Bounds = tuple[np.ndarray, np.ndarray]
"""The least and the greatest value of each element, over all valid inputs."""


class Range(NamedTuple):
    """The least and the greatest value that any element of an array can have."""

    low: int
    high: int


ANY_VALUE = Range(-(2**MAX_BITS), 2**MAX_BITS - 1)


class Public(Struct, frozen=True, forbid_unknown_fields=True):
    """A record that the client is shown."""


class Width(NamedTuple):
    """How an engine holds a value: as value − base, which is never negative and fits `bits` bits."""

    bits: int
    signed: bool = False

    @classmethod
    @lru_cache(4096)
    def holding(cls, low: int, high: int) -> "Width":
        """Return the narrowest width for the integers from `low` to `high`."""
        if low >= 0:
            return cls(max(1, high.bit_length()))
        return cls(max(-low - 1, high).bit_length() + 1, signed=True)

    @property
    def base(self) -> int:
        """The least value that it holds."""
        return -(2 ** (self.bits - 1)) if self.signed else 0

    @property
    def top(self) -> int:
        """The greatest value that it holds."""
        return self.base + 2**self.bits - 1


def _kebab_case(name: str) -> str:
    return re.sub("(?<=.)(?=[A-Z])", "-", name).lower()


class Operation(Public, frozen=True, tag=_kebab_case):
    """One kind of step, with its rules side by side: shape, value in the clear, bounds and cost.

    Its fields are public. Model files store its tag, which follows from the name of its class unless the
    class states one, and so can never change. Each rule takes one argument for each operand.
    """

    abstract: ClassVar[bool] = True
    """A class that sets this itself only shares rules among its subclasses, and is in no plan."""
    constant_operands: ClassVar[tuple[int, ...]] = ()
    """The positions of the operands that the server must know."""
    hides_constants: ClassVar[bool] = True
    """Whether the spec can leave out how wide the server's operands are. Some engines must be told."""
    in_one_pass: ClassVar[bool] = True
    """Whether its work is one pass over its arrays. Only then may a client be asked to do it in the clear."""

    @property
    def name(self) -> str:
        """The name under which costs, transcripts and findings report it."""
        return str(self.__struct_config__.tag)

    def result_shape(self, *shapes: Any, **_: Any) -> Shape:
        """Return the result's shape, or raise ValueError or TypeError if the operands' shapes do not fit."""
        raise NotImplementedError

    def evaluate(self, *operands: Any, **_: Any) -> np.ndarray:
        """Compute the result. The server's operands may have any integer type, and the others are int64."""
        raise NotImplementedError

    def fixed_range(self, *shapes: Any, **_: Any) -> tuple[int, int] | None:
        """Return the result's range if it follows from the fields and shapes alone, and so is no secret."""
        return None

    def implied_range(self, *ranges: Any, **_: Any) -> Range:
        """Return a range that follows from the operands' public `Range`s. The spec's is never wider."""
        return ANY_VALUE

    def bounds(self, *operands: Any, **_: Any) -> Bounds:
        """Return the result's bounds, given the operands as `Value`s, or refuse operands that do not fit.

        This default suits a result that has a fixed range, or that rises with each of its operands.
        """
        fixed = self.fixed_range(*(x.shape for x in operands))
        if fixed is not None:
            low, high = fixed
            return np.array(low), np.array(high)
        return self.evaluate(*(x.low for x in operands)), self.evaluate(*(x.high for x in operands))

    def cost(self, result: "Node", *operands: Any, **_: Any) -> Work:
        """Return a selection engine's work for one input, given the result and the operands as `Node`s."""
        return Work()


class Leaf(Operation, frozen=True):
    """An operation with no operands."""

    abstract = True

    shape: Shape

    def result_shape(self) -> Shape:
        return self.shape


class Input(Leaf, frozen=True):
    """The client's array, with every element from `low` to `high`."""

    low: Integer
    high: Integer

    def __post_init__(self) -> None:
        if self.low >= self.high:
            raise UsageError(f"an input's range, here {self.low} to {self.high}, needs two or more values")

    def fixed_range(self) -> tuple[int, int]:
        return self.low, self.high


class ServerValue(Leaf, frozen=True):
    """One of the server's secret arrays."""

    boolean: bool = False


class PublicValue(Leaf, frozen=True):
    """An array that both parties know."""

    data: bytes
    """The elements as little-endian int64. An array here would keep specs from being compared or hashed."""

    def __post_init__(self) -> None:
        if len(self.data) != 8 * math.prod(self.shape):
            raise UsageError("a public array's shape does not match its data")

    @property
    def array(self) -> np.ndarray:
        """The array itself, which is read-only."""
        return np.frombuffer(self.data, "<i8").reshape(self.shape)


AnyOperation = TypeVar("AnyOperation", bound=Operation)


class Step(Public, Generic[AnyOperation], frozen=True):
    """An operation, the numbers of the earlier steps that it reads, and the phase that its author named."""

    operation: AnyOperation
    operands: tuple[int, ...]
    phase: Phase


class Node(Step[AnyOperation], frozen=True):
    """A step as the client sees it. The range is 0 to 0 for a secret array whose width is not shown."""

    shape: Shape
    low: Integer
    high: Integer

    @property
    def size(self) -> int:
        """The number of elements for one input."""
        return math.prod(self.shape)

    @property
    def width(self) -> Width:
        """The narrowest width that holds its range."""
        return Width.holding(self.low, self.high)

    @property
    def bits(self) -> int:
        """The bits of its width."""
        return self.width.bits

    @property
    def is_constant(self) -> bool:
        """Whether the server knows its value."""
        return isinstance(self.operation, ServerValue | PublicValue)

    @property
    def is_bit(self) -> bool:
        """Whether its range is 0 to 1."""
        return (self.low, self.high) == (0, 1)


def common_width(*nodes: Node) -> Width:
    """Return the narrowest width that holds the values of all the nodes."""
    return Width.holding(min(node.low for node in nodes), max(node.high for node in nodes))


def index_bits(count: int) -> int:
    """Return how many bits a number below `count` needs, which is at least one."""
    return max(1, (count - 1).bit_length())


def require(condition: object, complaint: str) -> None:
    """Raise `UsageError` with the complaint, unless the condition holds."""
    if not condition:
        raise UsageError(complaint)

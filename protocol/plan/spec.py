"""The public half of a plan: its graph, with shapes and widths but none of the server's values.

It is all that a client learns of a model, and all that message sizes depend on. A client gets it from
a server that it does not trust, so it is checked here before anything is allocated.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, NamedTuple, Union

import numpy as np
from msgspec import Meta, structs
from numpy.typing import ArrayLike

from ...errors import UsageError
from ...text import printable
from .integers import holds_integers
from .node import MAX_AXES, Input, Node, Operation, Public, PublicValue, Shape, Step, require
from .operations.maps import Map, Thermometer
from .operations.selections import NearestVote, PairwiseVote
from .value import MAX_ELEMENTS

MAX_NODES = 1 << 14
MAX_DEPTH = 1 << 12
MAX_TOTAL_OPERANDS = 4 * MAX_NODES
MAX_TOTAL_ELEMENTS = 1 << 27
MAX_INPUT_BITS = 1 << 22
MAX_TABLE_BITS = 12

Answer = tuple[int, ...]
"""Every element of a plan's results, in order. For a classifier, that is one class index."""


def _kinds(base: type[Operation]) -> Iterator[type[Operation]]:
    """Yield each subclass that can stand in a plan. A decoder accepts these and no others."""
    for kind in base.__subclasses__():
        if not vars(kind).get("abstract"):
            yield kind
        yield from _kinds(kind)


if TYPE_CHECKING:
    KnownOperation = Operation
else:
    KnownOperation = Union[tuple(_kinds(Operation))]  # noqa: UP007


class Stage(NamedTuple):
    """The results of a matrix product: how many there are, and the bits that hold them for any input."""

    rows: int
    bits: int


class Code(NamedTuple):
    """The form of the client's array, whose elements each take one of `levels` values from `low` up."""

    shape: Shape
    levels: int
    thermometer: bool = False
    """Whether the first product reads each element x as the bits [x > 0], [x > 1] and so on."""
    low: int = 0

    @property
    def inputs(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def terms(self) -> int:
        """The number of values that the first product reads."""
        return self.inputs * (self.levels - 1) if self.thermometer else self.inputs

    def checked(self, vector: ArrayLike) -> np.ndarray:
        """Return the input as int64, or raise `UsageError` if it is not valid."""
        try:
            values = np.asarray(vector)
        except ValueError:
            raise UsageError("the model takes an array, and these rows differ in length") from None
        if values.shape != self.shape:
            wanted = f"{self.inputs} values" if len(self.shape) == 1 else f"shape {self.shape}"
            raise UsageError(f"the model takes {wanted}, not an array of shape {values.shape}")
        if not holds_integers(values):
            raise UsageError("the model takes integers")
        high = self.low + self.levels - 1
        if int(values.min()) < self.low or int(values.max()) > high:
            raise UsageError(f"an input value lies outside the model's range, {self.low} to {high}")
        return values.astype(np.int64)

    def expand(self, vector: np.ndarray) -> np.ndarray:
        """Return what the first product reads: the vector counted from `low`, or its thermometer code."""
        return Thermometer(self.levels).evaluate(vector) if self.thermometer else vector - self.low


class Spec(Public, frozen=True, dict=True):
    """All that a client learns of a plan. Print a spec to see the whole of it.

    The first of the `nodes` is the input, and `outputs` has the numbers of those that make up the answer.
    """

    nodes: Annotated[tuple[Node[KnownOperation], ...], Meta(max_length=MAX_NODES)]
    outputs: Annotated[tuple[int, ...], Meta(max_length=MAX_NODES)]

    def __post_init__(self) -> None:
        for node, shape in zip(self.nodes, check_graph(self.nodes, self.outputs), strict=True):
            require(node.shape == shape and node.low <= node.high, "a node's shape or range is not valid")
            fixed = node.operation.fixed_range(*(operand.shape for operand in self.operands(node)))
            require(fixed in (None, (node.low, node.high)), f"{node.operation.name} has the wrong range")
        input_bits = self.nodes[0].size * (self.code.levels - 1).bit_length()
        require(
            max(input_bits, self.code.terms) <= MAX_INPUT_BITS,
            f"the input is over the limit of {MAX_INPUT_BITS:,} bits; give it fewer levels or a smaller size",
        )

    def operands(self, node: Node) -> list[Node]:
        """Return the nodes that this one reads."""
        return [self.nodes[index] for index in node.operands]

    @cached_property
    def readers(self) -> list[list[int]]:
        """For each node, the numbers of the nodes that read it."""
        readers: list[list[int]] = [[] for _ in self.nodes]
        for index, node in enumerate(self.nodes):
            for operand in dict.fromkeys(node.operands):
                readers[operand].append(index)
        return readers

    @cached_property
    def clients_own(self) -> frozenset[int]:
        """The nodes that the client can quickly work out alone, from its input and public values."""
        own, public = {0}, set()
        for index, node in enumerate(self.nodes):
            knows_operands = all(operand in own or operand in public for operand in node.operands)
            if isinstance(node.operation, PublicValue):
                public.add(index)
            elif node.operands and knows_operands and node.operation.in_one_pass:
                own.add(index)
        return frozenset(own)

    @cached_property
    def code(self) -> Code:
        """The shape and range of a valid input."""
        x = self.nodes[0]
        thermometer = any(isinstance(self.nodes[index].operation, Thermometer) for index in self.readers[0])
        return Code(x.shape, x.high - x.low + 1, thermometer, x.low)

    @property
    def first(self) -> Stage:
        """The results of the first product with one of the server's matrices."""
        for node in self.nodes:
            if isinstance(node.operation, Map):
                return Stage(node.shape[-1], node.bits)
        raise UsageError("this plan multiplies by no matrix")

    @property
    def classes(self) -> int:
        """How many classes the answer chooses from if it is a vote, and otherwise 0."""
        last = self.nodes[self.outputs[0]].operation
        return last.classes if isinstance(last, NearestVote | PairwiseVote) and self.answer_length == 1 else 0

    @property
    def answer_length(self) -> int:
        """How many numbers the client is told."""
        return sum(self.nodes[index].size for index in self.outputs)

    def gives(self, *, classes: int, values: int) -> bool:
        """Say whether an answer can be read as classes out of so many, or else as so many values."""
        if classes == 0:
            return self.classes == 0 and values == self.answer_length
        # A range that follows from a secret is rounded up, by a factor of less than 16.
        results = [self.nodes[index] for index in self.outputs]
        in_range = all(node.low >= 0 and node.high < 16 * classes for node in results)
        return values == 0 and in_range and self.classes in (0, classes)

    def __repr__(self) -> str:
        lines = [f"v{index} = {_describe(node)}" for index, node in enumerate(self.nodes)]
        return "\n".join([*lines, "answer: " + ", ".join(f"v{index}" for index in self.outputs)])


def check_graph(steps: Sequence[Step], outputs: Sequence[int]) -> list[Shape]:
    """Return each step's shape, or refuse a graph that is malformed, cyclic, too deep or too large."""
    require(steps and isinstance(steps[0].operation, Input), "a plan begins with its input")
    require(
        len(steps) <= MAX_NODES, f"a plan may have {MAX_NODES:,} operations; work on arrays, not in loops"
    )
    require(outputs and all(0 <= index < len(steps) for index in outputs), "a plan's results are not valid")
    too_large = "the plan is past a limit on the size of its arrays"
    require(sum(len(step.operands) for step in steps) <= MAX_TOTAL_OPERANDS, too_large)
    shapes: list[Shape] = []
    depths: list[int] = []
    total_elements = 0
    for step in steps:
        shape, depth = _checked_shape(step, shapes), _checked_depth(step, depths)
        shapes.append(shape)
        depths.append(depth)
        # The server's own arrays are in its memory already, and a client never holds them.
        elements = math.prod(shape) if depth > 0 else 0
        total_elements += elements
        require(elements <= MAX_ELEMENTS and total_elements <= MAX_TOTAL_ELEMENTS, too_large)
        require(len(shape) <= MAX_AXES, too_large)
    return shapes


def _checked_shape(step: Step, earlier: list[Shape]) -> Shape:
    reads_earlier_steps = all(0 <= index < len(earlier) for index in step.operands)
    require(reads_earlier_steps, "a step reads one that does not come before it")
    try:
        return step.operation.result_shape(*(earlier[index] for index in step.operands))
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise UsageError(f"the operands of {step.operation.name} do not fit: {error}") from None


def _checked_depth(step: Step, earlier: list[int]) -> int:
    """Return the length of the longest chain of steps from the input to this one, or 0 for a constant."""
    operation, depths = step.operation, [earlier[index] for index in step.operands]
    if isinstance(operation, Input):
        require(not earlier, "a plan has one input")
        return 1
    if not step.operands:
        return 0
    has_constants = all(depths[position] == 0 for position in operation.constant_operands)
    require(has_constants, f"{operation.name} needs a constant")
    require(max(depths) > 0, f"{operation.name} does not depend on the input")
    require(max(depths) < MAX_DEPTH, f"a plan may be {MAX_DEPTH:,} operations deep")
    return max(depths) + 1


def _describe(node: Node) -> str:
    facts = [f"shape {'×'.join(map(str, node.shape))}" if node.shape else "one number"]
    if (node.low, node.high) == (node.width.base, node.width.top):
        facts.append(f"{node.bits}-bit {'signed' if node.width.signed else 'unsigned'}")
    elif node.low < node.high:
        facts.append(f"{node.low} to {node.high}")
    if node.phase:
        facts.append(f"in {printable(node.phase)}")
    return f"{_as_call(node)}: {', '.join(facts)}"


def _as_call(node: Node) -> str:
    operation = node.operation
    if isinstance(operation, PublicValue):
        arguments = [_setting(operation)]
    else:
        arguments = [f"v{index}" for index in node.operands]
    for name, value in structs.asdict(operation).items():
        # These show in the node's shape and range, or in the argument above.
        if name not in ("shape", "low", "high", "data", "boolean"):
            arguments.append(f"{name}={_setting(value)}")
    return f"{operation.__struct_config__.tag}({', '.join(arguments)})"


def _setting(value: object) -> str:
    if isinstance(value, PublicValue):
        return " ".join(np.array2string(value.array, threshold=32).split())
    return str(value)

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
from .node import (
    MAX_AXES,
    Input,
    Node,
    Operation,
    Public,
    PublicValue,
    Shape,
    Step,
    require,
)
from .operations.maps import Map, Thermometer
from .operations.selections import NearestVote, PairwiseVote
from .value import MAX_ELEMENTS

MAX_NODES = 1 << 14
MAX_DEPTH = 1 << 12
MAX_TOTAL_ELEMENTS = 1 << 27
MAX_INPUT_BITS = 1 << 22
MAX_TABLE_BITS = 12

Answer = tuple[int, ...]
"""Every element of a plan's results, in order. For a classifier, that is one class index."""


def _kinds(base: type[Operation]) -> Iterator[type[Operation]]:
    for kind in base.__subclasses__():
        if not vars(kind).get("abstract"):
            yield kind
        yield from _kinds(kind)


if TYPE_CHECKING:
    KnownOperation = Operation
else:
    KnownOperation = Union[tuple(_kinds(Operation))]  # noqa: UP007


class Stage(NamedTuple):
    """A matrix product's results: how many there are, and a width that holds them for every valid input."""

    rows: int
    bits: int


class Code(NamedTuple):
    """The client's array: `levels` whole numbers from `low` up, and how the first product reads it."""

    shape: Shape
    levels: int
    thermometer: bool = False
    low: int = 0

    @property
    def inputs(self) -> int:
        return math.prod(self.shape)

    @property
    def terms(self) -> int:
        """How many numbers the first product is linear in."""
        return self.inputs * (self.levels - 1) if self.thermometer else self.inputs

    def checked(self, vector: ArrayLike) -> np.ndarray:
        """Give the input as int64, or raise `UsageError` if it is not valid."""
        try:
            values = np.asarray(vector)
        except ValueError:
            raise UsageError("the model takes an array, and these rows differ in length") from None
        if values.shape != self.shape:
            wanted = f"{self.inputs} values" if len(self.shape) == 1 else f"shape {self.shape}"
            raise UsageError(f"the model takes {wanted}, not an array of shape {values.shape}")
        if values.dtype.kind not in "biu" and not all(hasattr(v, "__index__") for v in values.flat):
            raise UsageError("the model takes integers")
        high = self.low + self.levels - 1
        if int(values.min()) < self.low or int(values.max()) > high:
            raise UsageError(f"an input value lies outside the model's range, {self.low} to {high}")
        return values.astype(np.int64)

    def expand(self, vector: np.ndarray) -> np.ndarray:
        """The terms: the vector counted from `low`, or its thermometer code."""
        return Thermometer(self.levels).evaluate(vector) if self.thermometer else vector - self.low


class Spec(Public, frozen=True, dict=True):
    """The first node is the input. Print a spec to see all of it."""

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
            f"the input is over the limit of {MAX_INPUT_BITS:,} bits; lower --levels or --size",
        )

    def operands(self, node: Node) -> list[Node]:
        """The nodes that this one reads."""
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
        own, public = {0}, {i for i, node in enumerate(self.nodes) if isinstance(node.operation, PublicValue)}
        for index, node in enumerate(self.nodes):
            if (
                node.operands
                and node.operation.in_one_pass
                and all(i in own or i in public for i in node.operands)
            ):
                own.add(index)
        return frozenset(own)

    @cached_property
    def code(self) -> Code:
        """What a valid input is."""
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
        """Whether an answer can be read as classes out of so many, or as so many values."""
        if not classes:
            return not self.classes and values == self.answer_length
        results = [self.nodes[index] for index in self.outputs]
        fits = all(node.low >= 0 and node.high < 16 * classes for node in results)
        return not values and fits and self.classes in (0, classes)

    def __repr__(self) -> str:
        lines = [f"v{index} = {_describe(node)}" for index, node in enumerate(self.nodes)]
        return "\n".join([*lines, "answer: " + ", ".join(f"v{index}" for index in self.outputs)])


def check_graph(steps: Sequence[Step], outputs: Sequence[int]) -> list[Shape]:
    """Give each step's shape, or refuse a graph that is malformed, cyclic, too deep or too large."""
    require(steps and isinstance(steps[0].operation, Input), "a plan begins with its input")
    require(
        len(steps) <= MAX_NODES, f"a plan may have {MAX_NODES:,} operations; work on arrays, not in loops"
    )
    require(outputs and all(0 <= index < len(steps) for index in outputs), "a plan's results are not valid")
    shapes: list[Shape] = []
    depths: list[int] = []
    elements = operands = 0
    for step in steps:
        operation, number = step.operation, len(shapes)
        require(
            all(0 <= index < number for index in step.operands),
            "a step reads one that does not come before it",
        )
        try:
            shapes.append(operation.result_shape(*(shapes[index] for index in step.operands)))
        except (TypeError, ValueError, IndexError, OverflowError) as error:
            raise UsageError(f"the operands of {operation.name} do not fit: {error}") from None

        # Only constants have no depth.
        known = [not depths[index] for index in step.operands]
        require(
            all(known[position] for position in operation.constants), f"{operation.name} needs a constant"
        )
        require(not known or not all(known), f"{operation.name} does not depend on the input")
        require(not number or not isinstance(operation, Input), "a plan has one input")
        depths.append(
            1 + max((depths[index] for index in step.operands), default=0) if known or not number else 0
        )
        require(depths[-1] <= MAX_DEPTH, f"a plan may be {MAX_DEPTH:,} operations deep")

        size = math.prod(shapes[-1]) if depths[-1] else 0
        elements, operands = elements + size, operands + len(known)
        fits = size <= MAX_ELEMENTS and elements <= MAX_TOTAL_ELEMENTS and operands <= 4 * MAX_NODES
        require(fits and len(shapes[-1]) <= MAX_AXES, "the plan is past a limit on the size of its arrays")
    return shapes


def _describe(node: Node) -> str:
    operation = node.operation
    settings = [
        f"{name}={_setting(value)}"
        for name, value in structs.asdict(operation).items()
        if name not in ("shape", "low", "high", "data", "boolean")
    ]
    arguments = (
        [_setting(operation)] if isinstance(operation, PublicValue) else [f"v{i}" for i in node.operands]
    )
    call = f"{operation.__struct_config__.tag}({', '.join([*arguments, *settings])})"
    facts = [f"shape {'×'.join(map(str, node.shape))}" if node.shape else "one number"]
    if (node.low, node.high) == (node.width.base, node.width.top):
        facts.append(f"{node.bits}-bit {'signed' if node.width.signed else 'unsigned'}")
    elif node.low < node.high:
        facts.append(f"{node.low} to {node.high}")
    if node.phase:
        facts.append(f"in {printable(node.phase)}")
    return f"{call}: {', '.join(facts)}"


def _setting(value: object) -> str:
    if isinstance(value, PublicValue):
        return " ".join(np.array2string(value.array, threshold=32).split())
    return str(value)

"""A model as a graph of integer operations. Evaluating it here is the `plain` suite."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from ... import storage
from ...errors import UsageError
from .folding import folded, in_order
from .integers import TooWide
from .maps import Affine, Scores, Secret, Selection, Table
from .node import Node, PublicValue, ServerValue, Step, require
from .operations.maps import Map
from .pipeline import Pipeline
from .spec import MAX_NODES, Answer, KnownOperation, Spec, check_graph
from .value import Value

FORMAT = 2


class PlanRecord(Secret, frozen=True):
    """A plan as it is stored. It has no widths: they are worked out again from the values when it is read."""

    steps: Annotated[list[Step[KnownOperation]], msgspec.Meta(max_length=MAX_NODES)]
    outputs: Annotated[list[int], msgspec.Meta(max_length=MAX_NODES)]
    secrets: list[np.ndarray]
    """The array of each step that is one of the server's values, in order."""


class ModelFile(Secret, frozen=True, omit_defaults=True):
    """The contents of a model file, in either format."""

    card: Any = None
    """How to encode an input and read an answer. A bare plan has no card."""
    graph: PlanRecord | None = None
    """The plan, in format 2."""
    plan: Pipeline | None = None
    """The plan, in format 1."""
    agreement: float | None = None

    def save(self, path: storage.PathLike) -> None:
        """Write the file in the current format."""
        storage.save(path, "model", FORMAT, self)

    @staticmethod
    def load(path: storage.PathLike) -> tuple["ModelFile", "Plan"]:
        """Return the file's contents and its plan."""
        stored = storage.load(path, "model", FORMAT, ModelFile)
        try:
            if stored.graph is not None:
                return stored, Plan.from_record(stored.graph)
            if stored.plan is not None:
                return stored, Plan(**msgspec.structs.asdict(stored.plan))
            raise UsageError("it has no plan")
        except (ValueError, TypeError) as error:
            raise UsageError(f"{path} is damaged: {error}") from None


class Plan:
    """A function of the client's input and the server's secret arrays, in integers that never wrap.

    `deadpan.trace` makes one from a NumPy function. The constructor makes the usual classifier: the input's
    values are below `levels`, an optional `projection` and then `scores` are applied to them, a `table`
    may transform the scores, and the `selection` gives the answer. `tags` has a row for each score: its
    class under `Vote`, its targets under `WeightedMean`. `threshold` is for a `Vote` that rejects.
    """

    spec: Spec
    """All that a client learns of it."""
    constants: dict[int, np.ndarray]
    """The array of each node that the server knows, by the node's number."""

    def __init__(
        self,
        levels: int,
        scores: Scores,
        selection: Selection,
        projection: Affine | None = None,
        table: Table | None = None,
        tags: np.ndarray | None = None,
        threshold: int = 0,
    ) -> None:
        tags = np.zeros(0, np.uint8) if tags is None else tags
        try:
            x, result = Pipeline(levels, scores, selection, projection, table, tags, threshold).record()
        except TooWide as error:
            raise TooWide(f"{error}; use smaller weights, or in training lower --scale") from None
        self._adopt(x, folded([result]))

    @classmethod
    def from_values(cls, x: Value, results: Sequence[Value]) -> "Plan":
        """Return the plan that gives these recorded results for the input `x`."""
        plan = cls.__new__(cls)
        plan._adopt(x, results)
        return plan

    @classmethod
    def from_record(cls, record: PlanRecord) -> "Plan":
        """Undo `to_record`, or raise `UsageError` if the record is not a valid plan."""
        check_graph(record.steps, record.outputs)
        values, secrets = list[Value](), iter(record.secrets)
        for step in record.steps:
            operation, array = step.operation, None
            if isinstance(operation, PublicValue):
                array = operation.array
            elif isinstance(operation, ServerValue):
                array = _checked_secret(next(secrets, None), operation)
            value = Value(operation, tuple(values[index] for index in step.operands), array)
            value.phase = step.phase
            values.append(value)
        return cls.from_values(values[0], [values[index] for index in record.outputs])

    def to_record(self) -> PlanRecord:
        """Return the plan with its secrets, ready to be stored."""
        nodes = self.spec.nodes
        steps = [Step(node.operation, node.operands, node.phase) for node in nodes]
        secrets = [
            array for i, array in self.constants.items() if isinstance(nodes[i].operation, ServerValue)
        ]
        return PlanRecord(steps, list(self.spec.outputs), secrets)

    def save(self, path: storage.PathLike) -> None:
        """Write the plan, with no card, to a model file that only its owner can read."""
        ModelFile(graph=self.to_record()).save(path)

    @staticmethod
    def load(path: storage.PathLike) -> "Plan":
        """Read the plan of any model file."""
        return ModelFile.load(path)[1]

    @property
    def levels(self) -> int:
        """How many values each element of the input can take."""
        return self.spec.code.levels

    def evaluate(self, vector: ArrayLike) -> Answer:
        """Return the answer in the clear: every element of the results, in order."""
        values = {0: self.spec.code.checked(vector), **self.constants}
        for index, node in enumerate(self.spec.nodes):
            if node.operands:
                result = node.operation.evaluate(*[values[operand] for operand in node.operands])
                values[index] = np.asarray(result, np.int64)
        return tuple(number for index in self.spec.outputs for number in values[index].ravel().tolist())

    def evaluate_many(self, vectors: Iterable[ArrayLike]) -> list[Answer]:
        """Return the answer in the clear for each input."""
        return [self.evaluate(vector) for vector in vectors]

    def affine_map(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and the offsets of a node that multiplies by one of the server's matrices."""
        if index not in self._maps:
            node = self.spec.nodes[index]
            assert isinstance(node.operation, Map)
            weights, offsets = node.operation.affine(*(self.constants[i] for i in node.operands[1:]))
            # Engines read the weights a column at a time.
            by_column = np.asfortranarray(weights)
            self._maps[index] = by_column, np.broadcast_to(offsets.astype(np.int64), node.shape)
        return self._maps[index]

    def _adopt(self, x: Value, results: Sequence[Value]) -> None:
        """Split a recorded graph into the spec and the constants."""
        values = in_order([x, *results])
        self.spec = _spec_of(values, results)
        self.constants = {index: value.array for index, value in enumerate(values) if value.array is not None}
        self._maps: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def __repr__(self) -> str:
        return "<Plan>"


def _spec_of(values: list[Value], results: Sequence[Value]) -> Spec:
    numbers = {id(value): number for number, value in enumerate(values)}
    # The range of a secret array is shown only where an engine needs it.
    needs_range = set(map(id, results))
    for value in values:
        if not value.operation.hides_constants:
            needs_range.update(map(id, value.operands))

    nodes = []
    for value in values:
        hides_range = isinstance(value.operation, ServerValue) and id(value) not in needs_range
        low, high = (0, 0) if hides_range else value.public_range
        operands = tuple(numbers[id(operand)] for operand in value.operands)
        nodes.append(Node(value.operation, operands, value.phase, value.shape, low, high))
    spec = Spec(tuple(nodes), tuple(numbers[id(result)] for result in results))
    try:
        # Decoding it applies the limits on each field, as a client will.
        return msgspec.convert(msgspec.to_builtins(spec), Spec)
    except msgspec.ValidationError as error:
        raise UsageError(f"the model is past a limit: {error}") from None


def _checked_secret(array: np.ndarray | None, stated: ServerValue) -> np.ndarray:
    if array is None or array.shape != stated.shape or not np.can_cast(array.dtype, np.int64):
        raise UsageError("a secret array is missing, or is not of the stated shape")
    if stated.boolean:
        require(np.isin(array, (0, 1)).all(), "a boolean is not 0 or 1")
    return array

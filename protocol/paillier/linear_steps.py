"""The linear steps of a plan under Paillier: projections, squared norms, sums and the server's factors."""

from typing import NamedTuple

import numpy as np

from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..crypto.ciphertexts import Ciphertexts
from ..plan.node import Node
from ..plan.operations import arithmetic, maps
from ..plan.operations.linear import Linear, Term, broadcast_sources
from ..plan.spec import Code, Spec, Stage
from ..selection.workspace import Workspace
from .blinding import Blinding
from .held import Encrypted, Held, Masked
from .projection import Projection
from .squared_norm import SquaredNorm


class LinearSteps(Part):
    """Holds each node's values encrypted, masked or both, and changes form only when a step needs it."""

    adds_norm = False
    """Whether distances that are only ranked still get ‖Ω‖², as in the paper."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.projection, self.blinding = session.part(Projection), session.part(Blinding)
        self.squared_norm = session.part(SquaredNorm)
        self._encrypted: dict[int, Encrypted] = {}
        self._masked: dict[int, Masked] = {}

    @staticmethod
    def can_run(spec: Spec, node: Node) -> bool:
        """Say whether the node is a linear step."""
        if isinstance(node.operation, arithmetic.Multiply):
            return spec.operands(node)[1].is_constant
        return isinstance(node.operation, maps.Map | Linear)

    def needs_norm(self, node: Node) -> bool:
        """Say whether the node is a map to which the squared norm of its operand must be added."""
        return self.adds_norm and isinstance(node.operation, maps.EuclideanMap) and node.operation.ranked

    def run(self, work: Workspace, index: int) -> Steps[None]:
        """Compute one node from its operands, which are held here already, or known to one party."""
        node = work.spec.nodes[index]
        if is_projection(work.spec, node):
            with work.phase(node, "projection"):
                result = yield from self._project(work, index)
        elif isinstance(node.operation, maps.Map):
            result = yield from self._apply_map(work, index)
        elif isinstance(node.operation, maps.SquaredNorm):
            result = yield from self._norms(work, node)
        else:
            with work.phase(node):
                result = yield from self._sum(work, node)
        self.keep(index, result)

    def keep(self, index: int, values: Held) -> None:
        """Remember a node's values until the query ends."""
        if isinstance(values, Encrypted):
            self._encrypted[index] = values
        else:
            self._masked[index] = values

    def clear(self) -> None:
        """Forget the values of the query."""
        self._encrypted.clear()
        self._masked.clear()

    def encrypted(self, work: Workspace, index: int) -> Steps[Encrypted]:
        """Return a node's values as ciphertexts at the server."""
        if index not in self._encrypted:
            masked = self._masked_without_messages(work, index)
            if work.spec.nodes[index].is_constant:
                self._encrypted[index] = self._encoded(masked)
            else:
                self._encrypted[index] = yield from self.blinding.encrypted(masked)
        return self._encrypted[index]

    def masked(self, work: Workspace, index: int) -> Steps[Masked]:
        """Return a node's values plus masks at the client, and the masks at the server."""
        if self._is_only_encrypted(index):
            self._masked[index] = yield from self.blinding.masked(self._encrypted[index])
        self._masked[index] = self._masked_without_messages(work, index)
        return self._masked[index]

    def _is_only_encrypted(self, index: int) -> bool:
        return index in self._encrypted and index not in self._masked

    def _masked_without_messages(self, work: Workspace, index: int) -> Masked:
        """Return a node that is masked already, or that one party knows."""
        if index in self._masked:
            return self._masked[index]
        node = work.spec.nodes[index]
        if index in work.clear:
            # The client's own value has a mask of zero.
            numbers = work.clear[index]
        elif node.is_constant and work.plan is not None:
            # The server's value v is a zero at the client, under the mask −v.
            numbers = -work.plan.constants[index].astype(np.int64)
        else:
            numbers = 0
        return Masked(np.broadcast_to(numbers, (work.batch, *node.shape)).ravel().tolist(), node.bits)

    def _encoded(self, constant: Masked) -> Encrypted:
        """Turn one of the server's values into ciphertexts, which needs nothing from the client."""
        count = len(constant.numbers)
        if not self.serving:
            return Encrypted(count, constant.bits)
        values = [-mask for mask in constant.numbers]
        return Encrypted(count, constant.bits, self.blinding.keys.scheme.plain(values))

    def _project(self, work: Workspace, index: int) -> Steps[Held]:
        """Apply a map to each of the client's own vectors. They share their flights."""
        node = work.spec.nodes[index]
        source, code, stage = projection_input(work.spec, node)
        count = work.batch * node.size // stage.rows
        if work.plan is not None:
            weights, offsets = work.plan.affine_map(index)
            branches = [self.projection.server(weights, row, code, stage) for row in _rows(offsets, work)]
        elif work.clear:
            branches = [self.projection.client(x, code, stage) for x in work.clear[source].reshape(count, -1)]
        else:
            # A third party sends the input.
            branches = [self.projection.client(None, code, stage) for _ in range(count)]
        parts = yield from self.party.together(self.session.peer, branches)
        if isinstance(parts[0], Masked):
            return Masked([number for part in parts for number in part.numbers], node.bits)
        return self._result(work, node, [part.ciphertexts for part in parts])

    def _apply_map(self, work: Workspace, index: int) -> Steps[Encrypted]:
        """Apply a map to each vector of a secret operand, which the server does on ciphertexts."""
        node = work.spec.nodes[index]
        with work.phase(work.spec.nodes[node.operands[0]]):
            x = (yield from self.encrypted(work, node.operands[0])).ciphertexts
        norms = None
        if self.needs_norm(node):
            norms = (yield from self._norms(work, node)).ciphertexts
        results = []
        with work.phase(node):
            if work.plan is not None and x is not None:
                weights, offsets = work.plan.affine_map(index)
                vectors = batches(len(x), weights.shape[1])
                for number, (vector, row) in enumerate(zip(vectors, _rows(offsets, work), strict=True)):
                    scores = weights @ x[vector] + row
                    if norms is not None:
                        scores += norms[np.full(len(scores), number)]
                    results.append(scores)
        return self._result(work, node, results)

    def _norms(self, work: Workspace, node: Node) -> Steps[Encrypted]:
        """Compute the squared norm of each vector of the node's first operand."""
        operand, norms = node.operands[0], []
        with work.phase(node, "squared-norm"):
            x = (yield from self.encrypted(work, operand)).ciphertexts
            numbers = (yield from self.masked(work, operand)).numbers
            vectors = batches(len(numbers), work.spec.nodes[operand].shape[-1])
            for vector in vectors:
                if x is None:
                    yield from self.squared_norm.client(numbers[vector])
                else:
                    norms.append((yield from self.squared_norm.server(x[vector], numbers[vector])))
        return Encrypted(len(vectors), node.bits, Ciphertexts.concatenate(norms) if self.serving else None)

    def _sum(self, work: Workspace, node: Node) -> Steps[Held]:
        """Compute a sum with public coefficients, or a product with one of the server's secrets."""
        operands = work.spec.operands(node)
        if not node.operation.is_sum(*operands):
            return (yield from self._sum_of_encrypted(work, node, [_secret_factor_term(work, node)]))
        terms = node.operation.terms(node, *operands)
        if any(map(self._is_only_encrypted, node.operands)):
            return (yield from self._sum_of_encrypted(work, node, terms))
        return self._sum_of_masked(work, node, terms)

    def _sum_of_encrypted(self, work: Workspace, node: Node, terms: list[Term]) -> Steps[Encrypted]:
        totals = []
        if self.serving:
            totals = [self.blinding.keys.scheme.plain([0] * node.size) for _ in range(work.batch)]
        for term in terms:
            x = (yield from self.encrypted(work, term.operand)).ciphertexts
            if x is not None:
                inputs = batches(len(x), work.spec.nodes[term.operand].size)
                totals = [_plus_term(total, term, x[one]) for total, one in zip(totals, inputs, strict=True)]
        return self._result(work, node, totals)

    def _sum_of_masked(self, work: Workspace, node: Node, terms: list[Term]) -> Masked:
        """Let each party sum its own numbers, which sends nothing."""
        total = np.zeros((work.batch, node.size), object)
        for term in terms:
            numbers = self._masked_without_messages(work, term.operand).numbers
            term.apply(np.array(numbers, object).reshape(work.batch, -1), total)
        return Masked(total.ravel().tolist(), node.bits)

    def _result(self, work: Workspace, node: Node, parts: list[Ciphertexts]) -> Encrypted:
        """Join the server's parts of a node's values. The client has none."""
        ciphertexts = Ciphertexts.concatenate(parts) if self.serving else None
        return Encrypted(work.batch * node.size, node.bits, ciphertexts)


class ProjectionInput(NamedTuple):
    """The client's node that a projection reads, and the arguments that `Projection` needs for it."""

    source: int
    code: Code
    stage: Stage


def is_projection(spec: Spec, node: Node) -> bool:
    """Say whether the node applies one of the server's maps to values that the client knows."""
    return isinstance(node.operation, maps.Map) and node.operands[0] in spec.clients_own


def projection_input(spec: Spec, node: Node) -> ProjectionInput:
    """Describe what a projection reads."""
    operand, stage = spec.nodes[node.operands[0]], Stage(node.shape[-1], node.bits)
    if isinstance(operand.operation, maps.Thermometer):
        # `Projection` expands a thermometer code itself, so that it can keep each code whole.
        (source,) = operand.operands
        code = Code(spec.nodes[source].shape[-1:], operand.operation.levels, thermometer=True)
        return ProjectionInput(source, code, stage)
    code = Code(operand.shape[-1:], levels=operand.high - operand.low + 1, low=operand.low)
    return ProjectionInput(node.operands[0], code, stage)


def _rows(offsets: np.ndarray, work: Workspace) -> np.ndarray:
    """Return a row of a map's offsets for each vector in the batch."""
    return np.tile(offsets.reshape(-1, offsets.shape[-1]), (work.batch, 1))


def _secret_factor_term(work: Workspace, node: Node) -> Term:
    """Write a product with one of the server's secrets as a term. Only the server's has the factors."""
    x, factor = node.operands
    sources = broadcast_sources(work.spec.nodes[x].shape, node.shape)
    if work.plan is None:
        return Term(x, sources)
    return Term(x, sources, np.broadcast_to(work.plan.constants[factor], node.shape).ravel())


def _plus_term(total: Ciphertexts, term: Term, x: Ciphertexts) -> Ciphertexts:
    if term.sources is not None:
        x = x[term.sources]
    if term.is_scaled:
        x = x * term.factors
    return total + x if term.targets is None else total.added_at(term.targets, x)

"""The linear steps of a plan under Paillier: projections, squared norms, sums and the server's factors."""

import numpy as np

from ..core.party import Steps
from ..core.session import Part, Session
from ..crypto.ciphertexts import Ciphertexts
from ..plan.node import Node
from ..plan.operations.arithmetic import Multiply
from ..plan.operations.linear import Linear, Term, broadcast_sources
from ..plan.operations.maps import Euclidean, Map, Thermometer
from ..plan.operations.maps import SquaredNorm as NormOperation
from ..plan.spec import Code, Spec, Stage
from ..plan.work import Estimate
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
        self._held: dict[tuple[int, type], Held] = {}

    @staticmethod
    def can_run(spec: Spec, node: Node) -> bool:
        operation, operands = node.operation, spec.operands(node)
        if isinstance(operation, Multiply):
            return operands[1].is_constant
        return isinstance(operation, Map | Linear)

    def run(self, work: Workspace, index: int) -> Steps[None]:
        """Compute one node from its operands, which are held here already, or known to one party."""
        node = work.spec.nodes[index]
        if isinstance(node.operation, Map) and node.operands[0] in work.spec.clients_own:
            with work.phase(node, "projection"):
                result = yield from self._project(work, index)
        elif isinstance(node.operation, Map):
            result = yield from self._apply_map(work, index)
        elif isinstance(node.operation, NormOperation):
            result = yield from self._norms(work, node)
        else:
            with work.phase(node):
                result = yield from self._sum(work, node)
        self.keep(index, result)

    def keep(self, index: int, values: Held) -> None:
        self._held[index, type(values)] = values

    def clear(self) -> None:
        self._held.clear()

    def encrypted(self, work: Workspace, index: int) -> Steps[Encrypted]:
        """A node's values as ciphertexts at the server."""
        values = yield from self.blinding.encrypted(self._any_form(work, index, Encrypted))
        self.keep(index, values)
        return values

    def masked(self, work: Workspace, index: int) -> Steps[Masked]:
        """A node's values plus masks at the client, and the masks at the server."""
        values = yield from self.blinding.masked(self._any_form(work, index, Masked))
        self.keep(index, values)
        return values

    def _any_form(self, work: Workspace, index: int, best: type) -> Held:
        for form in (best, Encrypted, Masked):
            if (index, form) in self._held:
                return self._held[index, form]
        # The client's own value has a mask of zero, and the server's is zero less its mask.
        node, numbers = work.spec.nodes[index], np.zeros(1, int)
        if index in work.clear:
            numbers = work.clear[index]
        elif node.is_constant and work.plan:
            numbers = -work.plan.constants[index].astype(np.int64)
        masked = Masked(np.broadcast_to(numbers, (work.batch, *node.shape)).ravel().tolist(), node.bits)
        if not node.is_constant or best is Masked:
            return masked
        ciphertexts = self.blinding.keys.scheme.plain([-n for n in masked.numbers]) if self.serving else None
        return Encrypted(len(masked.numbers), node.bits, ciphertexts)

    def _project(self, work: Workspace, index: int) -> Steps[Held]:
        """The client's vectors share their flights."""
        node = work.spec.nodes[index]
        source, code, stage = _projected(work.spec, node)
        count = work.batch * node.size // stage.rows
        if work.plan:
            weights, offsets = work.plan.affine_map(index)
            rows = np.tile(offsets.reshape(-1, stage.rows), (work.batch, 1))
            branches = [self.projection.server(weights, row, code, stage) for row in rows]
        else:
            vectors = work.clear[source].reshape(count, -1) if work.clear else [None] * count
            branches = [self.projection.client(x, code, stage) for x in vectors]
        parts = yield from self.party.together(self.session.peer, branches)
        if isinstance(parts[0], Masked):
            return Masked([number for part in parts for number in part.numbers], node.bits)
        return self._joined(node, work, [part.ciphertexts for part in parts])

    def _apply_map(self, work: Workspace, index: int) -> Steps[Encrypted]:
        node = work.spec.nodes[index]
        with work.phase(work.spec.nodes[node.operands[0]]):
            x = yield from self.encrypted(work, node.operands[0])
        norms = (yield from self._norms(work, node)).ciphertexts if self._wants_norm(node) else None
        results = []
        with work.phase(node):
            if work.plan and x.ciphertexts:
                weights, offsets = work.plan.affine_map(index)
                rows, columns = weights.shape
                for group, offset in enumerate(np.tile(offsets.reshape(-1, rows), (work.batch, 1))):
                    scores = weights @ x.ciphertexts[group * columns : (group + 1) * columns] + offset
                    results.append(scores + norms[np.full(rows, group)] if norms else scores)
        return self._joined(node, work, results)

    def _wants_norm(self, node: Node) -> bool:
        return self.adds_norm and isinstance(node.operation, Euclidean) and node.operation.ranked

    def _norms(self, work: Workspace, node: Node) -> Steps[Encrypted]:
        """The squared norm of each vector of the node's first operand."""
        length = work.spec.nodes[node.operands[0]].shape[-1]
        with work.phase(node, "squared-norm"):
            x = (yield from self.encrypted(work, node.operands[0])).ciphertexts
            masked = (yield from self.masked(work, node.operands[0])).numbers
            norms = []
            for vector in (slice(start, start + length) for start in range(0, len(masked), length)):
                steps = (
                    self.squared_norm.server(x[vector], masked[vector])
                    if x
                    else self.squared_norm.client(masked[vector])
                )
                norms.append((yield from steps))
        return Encrypted(len(norms), node.bits, Ciphertexts.concatenate(norms) if self.serving else None)

    def _sum(self, work: Workspace, node: Node) -> Steps[Held]:
        operands = work.spec.operands(node)
        if node.operation.is_sum(*operands):
            terms = node.operation.terms(node, *operands)
            if all(isinstance(self._any_form(work, index, Masked), Masked) for index in node.operands):
                return self._sum_of_masked(work, node, terms)
        else:
            # One of the server's secrets as a factor: only the server needs to know the term.
            factors = (
                np.broadcast_to(work.plan.constants[node.operands[1]], node.shape).ravel() if work.plan else 1
            )
            terms = [Term(node.operands[0], broadcast_sources(operands[0].shape, node.shape), factors)]

        totals = [self.blinding.keys.scheme.plain([0] * node.size) for _ in range(work.batch) if self.serving]
        for term in terms:
            x, size = (
                (yield from self.encrypted(work, term.operand)).ciphertexts,
                work.spec.nodes[term.operand].size,
            )
            if x:
                totals = [
                    _plus_term(total, term, x[i * size : (i + 1) * size]) for i, total in enumerate(totals)
                ]
        return self._joined(node, work, totals)

    def _sum_of_masked(self, work: Workspace, node: Node, terms: list[Term]) -> Masked:
        """Each party sums its own numbers, which sends nothing."""
        total = np.zeros((work.batch, node.size), object)
        for term in terms:
            masked = self._any_form(work, term.operand, Masked)
            assert isinstance(masked, Masked)
            term.apply(np.array(masked.numbers, object).reshape(work.batch, -1), total)
        return Masked(total.ravel().tolist(), node.bits)

    def _joined(self, node: Node, work: Workspace, parts: list) -> Encrypted:
        return Encrypted(
            work.batch * node.size, node.bits, Ciphertexts.concatenate(parts) if self.serving else None
        )

    def estimate(self, total: Estimate, spec: Spec, index: int, forms: set[tuple[int, type]]) -> None:
        """Add the cost of `run`. `forms` follows which nodes are held in which form."""
        node, form = spec.nodes[index], Encrypted
        first = node.operands[0]
        total.memory += 2 * node.size * self.blinding.ciphertext_bytes
        if isinstance(node.operation, Map) and first in spec.clients_own:
            _, code, stage = _projected(spec, node)
            form = (
                Masked if self.projection.estimate(total, code, stage, node.size // stage.rows) else Encrypted
            )
        elif isinstance(node.operation, NormOperation) or self._wants_norm(node):
            self.estimate_form(total, spec, first, Encrypted, forms)
            self.estimate_form(total, spec, first, Masked, forms)
            self.blinding.estimate_encrypting(total, spec.nodes[first].size // spec.nodes[first].shape[-1])
        elif _is_sum(spec, node) and all(
            (i, Masked) in forms or (i, Encrypted) not in forms for i in node.operands
        ):
            form = Masked
        else:
            for operand in node.operands:
                self.estimate_form(total, spec, operand, Encrypted, forms)
        forms.add((index, form))

    def estimate_form(
        self, total: Estimate, spec: Spec, index: int, form: type, forms: set[tuple[int, type]]
    ) -> None:
        """Add the cost of `encrypted` or `masked`."""
        node = spec.nodes[index]
        if node.is_constant or (index, form) in forms:
            return
        if form is Encrypted:
            self.blinding.estimate_encrypting(total, node.size)
            forms.add((index, Masked))
        elif (index, Encrypted) in forms:
            self.blinding.estimate_masking(total, node.size, node.bits)
        forms.add((index, form))


def _is_sum(spec: Spec, node: Node) -> bool:
    return isinstance(node.operation, Linear) and node.operation.is_sum(*spec.operands(node))


def _projected(spec: Spec, node: Node) -> tuple[int, Code, Stage]:
    """The client's node that a projection reads, how it is coded, and the results. `Projection` expands a
    thermometer code itself, because it packs whole codes side by side."""
    index, stage = node.operands[0], Stage(node.shape[-1], node.bits)
    x = spec.nodes[index]
    if isinstance(x.operation, Thermometer):
        return (
            x.operands[0],
            Code(spec.nodes[x.operands[0]].shape[-1:], x.operation.levels, thermometer=True),
            stage,
        )
    return index, Code(x.shape[-1:], x.high - x.low + 1, low=x.low), stage


def _plus_term(total: Ciphertexts, term: Term, x: Ciphertexts) -> Ciphertexts:
    part = x if term.sources is None else x[term.sources]
    part = part * term.factors if isinstance(term.factors, np.ndarray) or term.factors != 1 else part
    if term.targets is None:
        return total + part
    residues = list(total.residues)
    for target, residue in zip(term.targets.tolist(), part.residues, strict=True):
        residues[target] = residues[target] * residue % total.scheme.modulus
    return Ciphertexts(total.scheme, residues)

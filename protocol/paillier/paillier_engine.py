"""The paper's system, which runs a plan one node after another on ciphertexts that the server holds."""

from ...errors import UsageError
from ..core.party import Steps
from ..core.session import Session
from ..plan.node import Width
from ..plan.spec import Spec
from ..plan.work import Estimate
from ..selection.engine import Numbers, SelectionEngine
from ..selection.operations import run_operation
from ..selection.workspace import AffineEngine, Workspace
from .dgk_engine import DgkEngine
from .held import Encrypted
from .linear_costs import LinearCosts
from .linear_steps import LinearSteps
from .operations import RUNNERS


class PaillierEngine(AffineEngine):
    """Computes linear steps under the client's Paillier key. It goes with `DgkEngine` or `GarbledEngine`."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.linear = session.part(LinearSteps)

    def prepare(self, spec: Spec, selection: SelectionEngine) -> None:
        assert isinstance(selection, DgkEngine)
        self.spec, self.selection = spec, selection
        self.linear.adds_norm = True
        self._joint_nodes = [
            index for index, node in enumerate(spec.nodes) if node.operands and index not in spec.clients_own
        ]
        """The nodes that neither party can work out alone."""
        for index in self._joint_nodes:
            node = spec.nodes[index]
            if not (self.linear.can_run(spec, node) or type(node.operation) in RUNNERS):
                raise UsageError(
                    f"this model needs {node.operation.name}, which DGK comparisons cannot do;"
                    " use --suite ot or --suite hybrid, or lattice"
                )

    def run(self, work: Workspace) -> Steps[list[Numbers]]:
        work.work_out_own_values()
        try:
            for index in self._joint_nodes:
                if self.linear.can_run(self.spec, self.spec.nodes[index]):
                    yield from self.linear.run(work, index)
                else:
                    yield from self._run_nonlinear(work, index)
            for index in self.spec.outputs:
                yield from self._load(work, index)
        finally:
            self.linear.clear()
        return [work.read(index) for index in self.spec.outputs]

    def _run_nonlinear(self, work: Workspace, index: int) -> Steps[None]:
        """Have the selection engine compute a node, and take the result back if later nodes read it."""
        node = self.spec.nodes[index]
        for operand in node.operands:
            yield from self._load(work, operand)
        yield from run_operation(RUNNERS, work, index)
        if self.spec.readers[index]:
            signed_values = self.selection.rebased(work.numbers[index], node.width, Width(node.bits))
            self.linear.keep(index, self.selection.encrypted(signed_values))

    def _load(self, work: Workspace, index: int) -> Steps[None]:
        """Hand a node's values to the selection engine, unless it has them."""
        node = self.spec.nodes[index]
        if index not in work.numbers and not node.is_constant:
            with work.phase(node, "conversion"):
                signed_values = self.selection.numbers((yield from self.linear.encrypted(work, index)))
            work.numbers[index] = self.selection.rebased(signed_values, Width(node.bits), node.width)

    def estimate(self, total: Estimate) -> None:
        spec, linear = self.spec, LinearCosts(self.linear, self.spec, total)
        for index in self._joint_nodes:
            node = spec.nodes[index]
            if self.linear.can_run(spec, node):
                linear.run(index)
                continue
            for operand in node.operands:
                linear.encrypted(operand)
            operands = spec.operands(node)
            widest = max(operand.bits for operand in operands)
            self.selection.estimate(total, node.operation.cost(node, *operands), widest)
            linear.keep(index, Encrypted)
        for index in spec.outputs:
            linear.encrypted(index)
        answer_bytes = spec.answer_length * self.linear.blinding.ciphertext_bytes
        total.receive(answer_bytes, ciphertexts=spec.answer_length)

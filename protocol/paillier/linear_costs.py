"""What the linear steps of a plan cost under Paillier, worked out from the spec alone."""

from ..plan.node import Node
from ..plan.operations import maps
from ..plan.operations.linear import Linear
from ..plan.spec import Spec
from ..plan.work import Estimate
from .held import Encrypted, Held, Masked
from .linear_steps import LinearSteps, is_projection, projection_input


class LinearCosts:
    """Follows the calls of a `LinearSteps` with no values, and adds what each would cost to `total`."""

    def __init__(self, steps: LinearSteps, spec: Spec, total: Estimate) -> None:
        self._steps, self._blinding, self._spec, self._total = steps, steps.blinding, spec, total
        self._held: dict[type[Held], set[int]] = {Encrypted: set(), Masked: set()}
        """The nodes that would be held in each form."""

    def run(self, index: int) -> None:
        """Add the cost of computing one node."""
        node, form = self._spec.nodes[index], Encrypted
        self._total.memory += 2 * node.size * self._blinding.ciphertext_bytes
        if is_projection(self._spec, node):
            _, code, stage = projection_input(self._spec, node)
            form = self._steps.projection.estimate(self._total, code, stage, node.size // stage.rows)
        elif isinstance(node.operation, maps.SquaredNorm) or self._steps.needs_norm(node):
            self._norms(node.operands[0])
        elif self._is_sum_of_masked(node):
            form = Masked
        else:
            for operand in node.operands:
                self.encrypted(operand)
        self.keep(index, form)

    def keep(self, index: int, form: type[Held]) -> None:
        """Note that a node is held in this form."""
        self._held[form].add(index)

    def encrypted(self, index: int) -> None:
        """Add the cost of bringing a node into encrypted form."""
        node = self._spec.nodes[index]
        if not node.is_constant and index not in self._held[Encrypted]:
            self._blinding.estimate_encrypting(self._total, node.size)
            self.keep(index, Encrypted)
            self.keep(index, Masked)

    def masked(self, index: int) -> None:
        """Add the cost of bringing a node into masked form."""
        node = self._spec.nodes[index]
        if self._is_only_encrypted(index):
            self._blinding.estimate_masking(self._total, node.size, node.bits)
        self.keep(index, Masked)

    def _norms(self, index: int) -> None:
        self.encrypted(index)
        self.masked(index)
        vectors = self._spec.nodes[index]
        self._blinding.estimate_encrypting(self._total, vectors.size // vectors.shape[-1])

    def _is_sum_of_masked(self, node: Node) -> bool:
        is_sum = isinstance(node.operation, Linear) and node.operation.is_sum(*self._spec.operands(node))
        return is_sum and not any(map(self._is_only_encrypted, node.operands))

    def _is_only_encrypted(self, index: int) -> bool:
        return index in self._held[Encrypted] and index not in self._held[Masked]

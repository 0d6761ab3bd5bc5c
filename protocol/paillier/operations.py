"""The operations of a plan that the DGK engine builds from comparisons and blinded products.

A node's `Numbers` count from the base of its width. The formulas here need the signed values themselves,
so `_operand` puts the base in and `_result` takes it out again.
"""

from ..core.party import Steps
from ..plan.node import Node, Width, common_width
from ..plan.operations import arithmetic, logic
from ..selection.engine import Numbers
from ..selection.operations import SHARED_RUNNERS, Runners
from ..selection.workspace import Workspace
from .dgk_engine import DgkEngine, Multiple

BIT = Width(1)


def _multiply(work: Workspace, node: Node) -> Steps[Numbers]:
    product = yield from _engine(work).multiply(_operand(work, node, 0), _operand(work, node, 1))
    return _result(work, node, (1, product))


def _and(work: Workspace, node: Node) -> Steps[Numbers]:
    """Compute a·b."""
    a, b = _operand(work, node, 0, BIT), _operand(work, node, 1, BIT)
    both = yield from _engine(work).multiply(a, b)
    return _result(work, node, (1, both))


def _xor(work: Workspace, node: Node) -> Steps[Numbers]:
    """Compute a + b − 2·a·b."""
    a, b = _operand(work, node, 0, BIT), _operand(work, node, 1, BIT)
    both = yield from _engine(work).multiply(a, b)
    return _result(work, node, (1, a), (1, b), (-2, both))


def _where(work: Workspace, node: Node) -> Steps[Numbers]:
    """Compute b + condition·(a − b)."""
    engine, condition = _engine(work), _operand(work, node, 0, BIT)
    a, b = _operand(work, node, 1, node.width), _operand(work, node, 2, node.width)
    change = yield from engine.multiply(condition, engine.combine(node.bits, (1, a), (-1, b)))
    return _result(work, node, (1, b), (1, change))


def _is_zero(work: Workspace, node: Node) -> Steps[Numbers]:
    """Compute 1 − (x < 0) − (−x < 0)."""
    engine, x = _engine(work), _operand(work, node, 0)
    both = Numbers.concatenate(x, engine.combine(x.bits, (-1, x)))
    are_negative = yield from engine.less(both, _zeros_like(engine, both))
    return engine.combine(1, (-1, are_negative[: len(x)]), (-1, are_negative[len(x) :]), plus=1)


def _minimum_or_maximum(work: Workspace, node: Node) -> Steps[Numbers]:
    width = common_width(*work.spec.operands(node))
    a, b = _operand(work, node, 0, width), _operand(work, node, 1, width)
    lesser, greater = yield from work.engine.order(a, b)
    return _result(work, node, (1, greater if isinstance(node.operation, logic.Maximum) else lesser))


def _absolute(work: Workspace, node: Node) -> Steps[Numbers]:
    """Compute 2·max(x, 0) − x."""
    engine, x = _engine(work), _operand(work, node, 0)
    _, positive_part = yield from engine.order(x, _zeros_like(engine, x))
    return _result(work, node, (2, positive_part), (-1, x))


def _engine(work: Workspace) -> DgkEngine:
    assert isinstance(work.engine, DgkEngine)
    return work.engine


def _operand(work: Workspace, node: Node, position: int, width: Width | None = None) -> Numbers:
    """Return an operand's signed values, broadcast to the node's shape."""
    index = node.operands[position]
    if width is None:
        width = work.spec.nodes[index].width
    return work.engine.rebased(work.read(index, width, node.shape), width, Width(width.bits))


def _result(work: Workspace, node: Node, *multiples: Multiple) -> Numbers:
    """Return the sum of the multiples, counted from the base of the node's width."""
    return _engine(work).combine(node.bits, *multiples, plus=-node.width.base)


def _zeros_like(engine: DgkEngine, x: Numbers) -> Numbers:
    return engine.from_server([0] * len(x), len(x), x.bits)


RUNNERS: Runners = SHARED_RUNNERS | {
    arithmetic.Multiply: _multiply,
    logic.And: _and,
    logic.Xor: _xor,
    logic.Where: _where,
    logic.IsZero: _is_zero,
    logic.Minimum: _minimum_or_maximum,
    logic.Maximum: _minimum_or_maximum,
    logic.Absolute: _absolute,
}

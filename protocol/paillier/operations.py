"""The operations of a plan that the DGK engine builds from comparisons and blinded products."""

from ..core.party import Steps
from ..plan.node import Node, Width, common_width
from ..plan.operations import arithmetic, logic
from ..selection.engine import Numbers
from ..selection.operations import SHARED_RUNNERS, Runners
from ..selection.workspace import Workspace
from .dgk_engine import DgkEngine


def _engine(work: Workspace) -> DgkEngine:
    assert isinstance(work.engine, DgkEngine)
    return work.engine


def _values(work: Workspace, node: Node, position: int, width: Width | None = None) -> Numbers:
    """An operand's values themselves, which may be negative, and not their distance from a base."""
    width = width or work.spec.nodes[node.operands[position]].width
    held = work.read(node.operands[position], width, node.shape)
    return _engine(work).rebased(held, width, Width(width.bits))


def _result(work: Workspace, node: Node, *terms: tuple[int, Numbers]) -> Numbers:
    return _engine(work).combine(node.bits, *terms, plus=-node.width.base)


def _multiply(work: Workspace, node: Node) -> Steps[Numbers]:
    product = yield from _engine(work).multiply(_values(work, node, 0), _values(work, node, 1))
    return _result(work, node, (1, product))


def _and(work: Workspace, node: Node) -> Steps[Numbers]:
    both = yield from _engine(work).multiply(
        _values(work, node, 0, Width(1)), _values(work, node, 1, Width(1))
    )
    return _result(work, node, (1, both))


def _xor(work: Workspace, node: Node) -> Steps[Numbers]:
    a, b = _values(work, node, 0, Width(1)), _values(work, node, 1, Width(1))
    return _result(work, node, (1, a), (1, b), (-2, (yield from _engine(work).multiply(a, b))))


def _where(work: Workspace, node: Node) -> Steps[Numbers]:
    engine, condition = _engine(work), _values(work, node, 0, Width(1))
    a, b = _values(work, node, 1, node.width), _values(work, node, 2, node.width)
    change = yield from engine.multiply(condition, engine.combine(node.bits, (1, a), (-1, b)))
    return _result(work, node, (1, b), (1, change))


def _is_zero(work: Workspace, node: Node) -> Steps[Numbers]:
    """x = 0 when neither x nor −x is below zero."""
    engine, x = _engine(work), _values(work, node, 0)
    minus_x = engine.combine(x.bits, (-1, x))
    both = Numbers.concatenate(x, minus_x)
    below = yield from engine.less(both, engine.from_server([0] * len(both), len(both), x.bits))
    return engine.combine(1, (-1, below[: len(x)]), (-1, below[len(x) :]), plus=1)


def _minimum_or_maximum(work: Workspace, node: Node) -> Steps[Numbers]:
    width = common_width(*work.spec.operands(node))
    lesser, greater = yield from work.engine.order(
        _values(work, node, 0, width), _values(work, node, 1, width)
    )
    return _result(work, node, (1, greater if isinstance(node.operation, logic.Maximum) else lesser))


def _absolute(work: Workspace, node: Node) -> Steps[Numbers]:
    """|x| = 2·max(x, 0) − x."""
    engine, x = _engine(work), _values(work, node, 0)
    _, positive_part = yield from engine.order(x, engine.from_server([0] * len(x), len(x), x.bits))
    return _result(work, node, (2, positive_part), (-1, x))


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

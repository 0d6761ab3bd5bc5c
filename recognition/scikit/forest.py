"""Converting any sum of decision trees. They are padded to one shape, and walked together a depth at a time.

The spec shows the number of trees and the padded depth and width, and nothing else about them. Every table
has decoy trees below the real ones. They hold the extremes that an entry could have, in slots that are never
reached, so that the public bit widths do not follow the real entries.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arithmetic import ceil_div
from ...protocol.plan.value import public
from .candidate import Candidate
from .padding import NO_NODE, Tree, concatenate_trees, next_slots, padded_size
from .quantizer import Quantizer
from .thresholds import Comparator

LEAF_BITS = 20
# These estimate the multiplications in an answer in the clear.
WORK_PER_LAYER, WORK_PER_TURN, WORK_PER_OPERAND = 20_000, 50, 8
# These estimate one tree's bytes under `ot`.
PRODUCT_BYTES, COMPARISON_BYTES, SELECTION_BYTES = 48, 1500, 512


class _Layer(NamedTuple):
    """A layer has the comparisons at one depth, with a row for each tree and a column for each slot.

    `left_children` has each slot's left child in the next layer, or is None if that of slot i is 2i.
    """

    positions: np.ndarray
    thresholds: np.ndarray
    left_children: np.ndarray | None


class _Leaves(NamedTuple):
    """The `table` is indexed by tree, output and slot. A sum n of its entries stands for low + n / scale."""

    table: np.ndarray
    scale: Any
    low: Any


def convert_forest(
    trees: Sequence[Tree], start: np.ndarray, estimator: Any, quantizer: Quantizer, precision: type
) -> Candidate:
    """Convert scores that are `start` plus the sum of the trees' leaves.

    If the trees have fewer outputs than there are scores, they take the scores in turn, in rounds.
    The estimator compares features as floats of the type `precision`.
    """
    comparator = Comparator(quantizer, precision)
    nodes, roots = concatenate_trees(trees)
    depth, width = padded_size(nodes, roots, estimator)
    nodes = _on_operands(nodes, comparator)

    decoys = len(start) // nodes.values.shape[1]  # one more round of trees
    layers, slots = [], roots[:, None]
    for _ in range(depth):
        positions = _with_decoys(nodes.features[slots], decoys, first=comparator.operand_count - 1, rest=0)
        thresholds = _with_decoys(nodes.thresholds[slots], decoys, first=comparator.top, rest=0)
        slots, left_children = next_slots(slots, nodes.left, nodes.right, width)
        if left_children is not None:
            left_children = _with_decoys(left_children, decoys, first=0, rest=width - 1)
        layers.append(_Layer(positions, thresholds, left_children))
    leaves = _integer_leaves(nodes.values[slots], start, classifies=hasattr(estimator, "classes_"))

    def scores(x: Any) -> Any:
        operands = comparator.operands(x)
        slot = public(np.zeros((len(leaves.table), 1), int))
        for layer in layers:
            slot = _descend(layer, slot, _goes_right(layer, slot, operands), width)
        reached = np.take_along_axis(leaves.table, slot[:, None], 2)
        return reached.reshape(-1, len(start)).sum(axis=0)

    work = depth * (WORK_PER_LAYER + WORK_PER_TURN * len(trees))
    work += WORK_PER_OPERAND * len(trees) * comparator.operand_count
    return Candidate(comparator.grid.inputs, scores, work, leaves.scale, leaves.low)


def _goes_right(layer: _Layer, slot: Any, operands: Any) -> Any:
    """Say whether each tree goes right from the slot where it stands."""
    slot_count = layer.positions.shape[1]
    if slot_count == 1:
        return operands[layer.positions] > layer.thresholds
    bytes_to_compare_all = slot_count * (PRODUCT_BYTES * len(operands) + COMPARISON_BYTES)
    bytes_to_select_one = SELECTION_BYTES * len(operands)
    if bytes_to_compare_all < bytes_to_select_one:
        return np.take_along_axis(operands[layer.positions] > layer.thresholds, slot, 1)
    position = np.take_along_axis(layer.positions, slot, 1)
    threshold = np.take_along_axis(layer.thresholds, slot, 1)
    return np.take_along_axis(operands[None], position, 1) > threshold


def _descend(layer: _Layer, slot: Any, goes_right: Any, width: int) -> Any:
    """Return each tree's slot in the next layer. A right child is in the slot after its sibling's."""
    if layer.left_children is not None:
        left_child = np.take_along_axis(layer.left_children, slot, 1)
        return np.minimum(left_child + goes_right, public(width - 1))
    is_root = layer.positions.shape[1] == 1
    return goes_right.astype(int) if is_root else (slot << 1) + goes_right


def _on_operands(nodes: Tree, comparator: Comparator) -> Tree:
    """Return the nodes with operands in place of their features, and levels in place of their thresholds.

    A leaf becomes a comparison that always goes left, to itself, so that every path has the padded depth.
    """
    count, inner = len(nodes.left), np.flatnonzero(nodes.left >= 0)
    positions, levels = np.zeros(count, int), np.full(count, comparator.top)
    left, right = np.arange(count), np.full(count, NO_NODE)
    comparisons = comparator.convert(
        nodes.features[inner], nodes.thresholds[inner], nodes.missing_right[inner]
    )
    positions[inner], levels[inner] = comparisons.positions, comparisons.levels
    left[inner] = np.where(comparisons.negated, nodes.right[inner], nodes.left[inner])
    right[inner] = np.where(comparisons.negated, nodes.left[inner], nodes.right[inner])
    return nodes._replace(left=left, right=right, features=positions, thresholds=levels)


def _with_decoys(table: np.ndarray, decoys: int, *, first: int, rest: int) -> np.ndarray:
    """Add the decoys' rows. No operand is above their first threshold, so they stay in their first slot."""
    table = np.pad(table, [(0, decoys), (0, 0)], constant_values=rest).astype(np.int32)
    table[-decoys:, 0] = first
    return table


def _integer_leaves(values: np.ndarray, start: np.ndarray, *, classifies: bool) -> _Leaves:
    """Round the leaves' values, which are indexed by tree, slot and output, and add the decoys' leaves.

    No entry is negative, and the greatest entries for each score add up to the same public total.
    """
    _, slots, outputs = values.shape
    values = values.transpose(0, 2, 1).reshape(-1, len(start), slots)  # by round, score and slot
    rounds = len(values)
    total = 2 ** (LEAF_BITS + 4 * ceil_div(rounds.bit_length(), 4))

    least = start + values.min(axis=2).sum(axis=0)
    span = np.ptp(values, axis=2).sum(axis=0)
    if classifies:  # scores that are compared with each other need one scale
        span = (least + span).max() - least.min()
    smallest_span = 1e-9 * abs(least).max() + 1e-30
    # A regressor's scale and low are public, so both are rounded to a power of 16 above the scores' span.
    unit = 16 ** np.ceil(np.log2(np.maximum(span, smallest_span)) / 4)
    low = np.floor((least.min() if classifies else least) / unit) * unit
    scale = total / 8 / unit  # a score is within two units of `low`, so it stays well below the total

    rounded = np.rint(values * np.reshape(scale, (-1, 1))).astype(np.int64)
    tree_minima = rounded.min(axis=2, keepdims=True)
    decoys = np.zeros((1, len(start), slots), np.int64)
    # A decoy's first slot adds the start and the minima back. Its second makes up the public total.
    decoys[0, :, 0] = np.maximum(np.rint((start - low) * scale) + tree_minima.sum(axis=(0, 2)), 0)
    decoys[0, :, 1] = total - 1 - np.ptp(rounded, axis=2).sum(axis=0)
    table = np.concatenate([rounded - tree_minima, decoys])
    return _Leaves(table.reshape(-1, outputs, slots), scale, low)

"""Any sum of decision trees, padded to one shape and walked a level at a time.

The spec shows the number of trees and the padded depth and width, and nothing else about them. Every table
has decoy trees beside the real ones. They add nothing to the answer, but they hold the extremes that
an entry could have, so that the public widths do not follow the real entries.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arithmetic import ceil_div
from ...errors import UsageError
from ...protocol.plan.operations.indexing import MAX_TABLE_ENTRIES
from ...protocol.plan.value import public
from .source import Candidate, Source, power_of_two
from .splits import Splits

FULL_DEPTH = 12
"""Up to this depth, trees are padded to complete ones."""
MAX_DEPTH = 128
MAX_ENTRIES = 1 << 26
LEAF_BITS = 20
LEVEL_WORK = 20_000


class Tree(NamedTuple):
    """A tree's nodes, the root first. A row goes `right` if its feature is above the threshold.

    `left` is negative at a leaf, and `values` has a row of outputs for each node.
    """

    left: np.ndarray
    right: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    missing_right: np.ndarray
    values: np.ndarray


class Level(NamedTuple):
    """The tests at one depth, with a row for each tree, and where each node's children begin in the next."""

    positions: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray | None
    """None while the trees are complete, so that the children of node i are 2i and 2i + 1."""


def forest(
    trees: Sequence[Tree], start: np.ndarray, estimator: Any, source: Source, precision: type = np.float32
) -> Candidate:
    """Convert scores that are `start` plus the sum of the trees' leaves.

    If the trees have fewer outputs than there are scores, they take the scores in turn.
    """
    splits, groups = Splits(source, precision), len(start) // trees[0].values.shape[1]
    nodes, roots = _joined(trees)
    inner = np.flatnonzero(nodes.left >= 0)
    # A leaf becomes a test that always goes left, to itself.
    positions, thresholds = np.zeros(len(nodes.left), int), np.full(len(nodes.left), splits.top)
    left, right = np.arange(len(nodes.left)), np.full(len(nodes.left), -1)
    positions[inner], thresholds[inner], reverse = splits.tests(
        nodes.features[inner], nodes.thresholds[inner], nodes.missing_right[inner]
    )
    left[inner] = np.where(reverse, nodes.right[inner], nodes.left[inner])
    right[inner] = np.where(reverse, nodes.left[inner], nodes.right[inner])

    depth, width = _padded_size(nodes, roots, estimator, len(start) // groups)
    levels, slots = [], roots[:, None]
    for _ in range(depth):
        below, children = _next_slots(slots, left, right, width)
        levels.append(
            Level(
                _with_decoys(positions[slots], groups, splits.length - 1, 0),
                _with_decoys(thresholds[slots], groups, splits.top, 0),
                None if children is None else _with_decoys(children, groups, 0, width - 1),
            )
        )
        slots = below
    leaves, scale, low = _leaves(nodes.values[slots], start, hasattr(estimator, "classes_"))

    def scores(x: Any) -> Any:
        values, place = splits.values(x), public(np.zeros((len(leaves), 1), int))
        for level in levels:
            turn = _turn(values, level, place)
            if level.children is None:
                place = turn.astype(int) if level.positions.shape[1] == 1 else (place << 1) + turn
            else:
                place = np.minimum(np.take_along_axis(level.children, place, 1) + turn, public(width - 1))
        return np.take_along_axis(leaves, place[:, None], 2).reshape(-1, len(start)).sum(axis=0)

    work = depth * (LEVEL_WORK + 50 * len(trees)) + 8 * len(trees) * splits.length
    return Candidate(splits.grid.inputs, scores, work, scale, low)


def _turn(values: Any, level: Level, place: Any) -> Any:
    """Say whether each tree goes right at the node where it stands."""
    nodes = level.positions.shape[1]
    # In bytes under `ot`: to make every test costs a product, and to pick one value costs gates.
    if nodes == 1 or nodes * (48 * len(values) + 1500) < 512 * len(values):
        turns = values[level.positions] > level.thresholds
        return turns if nodes == 1 else np.take_along_axis(turns, place, 1)
    position, threshold = (np.take_along_axis(table, place, 1) for table in level[:2])
    return np.take_along_axis(values[None], position, 1) > threshold


def _joined(trees: Sequence[Tree]) -> tuple[Tree, np.ndarray]:
    """Number the nodes of all the trees together. Return them, and each tree's root."""
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    nodes, first = Tree(*map(np.concatenate, zip(*trees, strict=True))), roots.repeat(sizes)
    return nodes._replace(
        left=np.where(nodes.left < 0, -1, nodes.left + first), right=nodes.right + first
    ), roots


def _padded_size(nodes: Tree, roots: np.ndarray, estimator: Any, outputs: int) -> tuple[int, int]:
    """Return the public depth, and the most nodes at one depth. Where they can, they follow the settings."""
    depth, frontier = 0, roots
    while len(frontier := frontier[nodes.left[frontier] >= 0]):
        depth, frontier = depth + 1, np.concatenate([nodes.left[frontier], nodes.right[frontier]])
    most_depth, most_leaves = estimator.max_depth or np.inf, estimator.max_leaf_nodes or np.inf
    padded = int(most_depth if most_depth <= FULL_DEPTH else min(4 * ceil_div(max(depth, 1), 4), most_depth))
    leaves = np.add.reduceat(nodes.left < 0, roots).max()
    if padded <= FULL_DEPTH or most_leaves <= 2**FULL_DEPTH:
        leaves = min(2.0**padded, most_leaves)
    width = int(power_of_two(max(leaves, 2)))
    entries = len(roots) * (sum(min(2**level, width) for level in range(padded)) + width * outputs)
    if padded > MAX_DEPTH or width > MAX_TABLE_ENTRIES or entries > MAX_ENTRIES:
        raise UsageError(
            f"trees of depth {depth} are too large to pad: they need {entries:,} entries; "
            "lower max_depth or max_leaf_nodes"
        )
    return padded, width


def _next_slots(
    slots: np.ndarray, left: np.ndarray, right: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the node in each slot of the next level, and each slot's first child there if that is not 2i.

    A slot that nothing leads to holds −1, and so repeats the last node, which is a leaf.
    """
    pairs = np.stack([left[slots], right[slots]], axis=2)
    pairs[slots < 0] = -1
    pairs = pairs.reshape(len(slots), -1)
    if pairs.shape[1] <= width:
        return pairs, None
    used = pairs >= 0
    places = used.cumsum(axis=1) - used
    packed = np.full((len(slots), width), -1)
    packed[np.nonzero(used)[0], places[used]] = pairs[used]
    return packed, np.minimum(places[:, ::2], width - 1)


def _with_decoys(table: np.ndarray, decoys: int, first: int, rest: int) -> np.ndarray:
    """Add the decoys' rows. No value is above their first threshold, so they never leave their first slot."""
    table = np.pad(table, [(0, decoys), (0, 0)], constant_values=rest).astype(np.int32)
    table[-decoys:, 0] = first
    return table


def _leaves(values: np.ndarray, start: np.ndarray, classifies: bool) -> tuple[np.ndarray, Any, Any]:
    """Return the leaves as a table of (tree, output, slot) with the decoys', and the scores' scale and low.

    No entry is negative, and the greatest entries for each score add up to the same public total.
    """
    outputs, slots = values.shape[2], values.shape[1]
    values = values.transpose(0, 2, 1).reshape(-1, len(start), slots)  # round, score, slot
    total = 2 ** (LEAF_BITS + 4 * ceil_div(len(values).bit_length(), 4))
    least, span = start + values.min(axis=2).sum(axis=0), np.ptp(values, axis=2).sum(axis=0)
    if classifies:
        span = (least + span).max() - least.min()
    # A regressor's scale and low are public, so both are rounded to a power of 16 above the scores' span.
    unit = 16 ** np.ceil(np.log2(np.maximum(span, 1e-9 * abs(least).max() + 1e-30)) / 4)
    low = np.floor((least.min() if classifies else least) / unit) * unit
    scale = total / 8 / unit
    whole = np.rint(values * np.reshape(scale, (-1, 1))).astype(np.int64)
    floors = whole.min(axis=2, keepdims=True)
    decoys = np.zeros((1, len(start), slots), np.int64)
    decoys[0, :, 0] = np.maximum(np.rint((start - low) * scale) + floors.sum(axis=(0, 2)), 0)
    decoys[0, :, 1] = total - 1 - np.ptp(whole, axis=2).sum(axis=0)
    return np.concatenate([whole - floors, decoys]).reshape(-1, outputs, slots), scale, low

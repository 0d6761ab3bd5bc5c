"""Laying out decision trees of any shapes in tables of one public size.

At each depth, every tree has the same number of *slots*, and each slot holds one of its nodes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arithmetic import ceil_div
from ...errors import UsageError
from ...protocol.plan.operations.indexing import MAX_TABLE_ENTRIES
from .candidate import next_power_of_two

COMPLETE_DEPTH = 12
"""Up to this depth, trees are padded to complete ones."""
DEPTH_STEP = 4
MAX_DEPTH = 128
MAX_ENTRIES = 1 << 26
NO_NODE = -1


class Tree(NamedTuple):
    """A tree's arrays have an entry for each node, the root first.

    A row goes `right` if its feature is above the threshold. `left` is negative at a leaf, and `values` has a
    row of outputs for each node.
    """

    left: np.ndarray
    right: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    missing_right: np.ndarray
    values: np.ndarray


def concatenate_trees(trees: Sequence[Tree]) -> tuple[Tree, np.ndarray]:
    """Number the nodes of all the trees together. Return those nodes, and each tree's root among them."""
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    own_roots = roots.repeat(sizes)
    nodes = Tree(*(np.concatenate(field) for field in zip(*trees, strict=True)))
    left = np.where(nodes.left < 0, NO_NODE, nodes.left + own_roots)
    return nodes._replace(left=left, right=nodes.right + own_roots), roots


def padded_size(nodes: Tree, roots: np.ndarray, estimator: Any) -> tuple[int, int]:
    """Return the public depth, and the most slots at one depth. Where they can, they follow the settings."""
    real_depth = _depth(nodes, roots)
    max_depth, max_leaves = estimator.max_depth or np.inf, estimator.max_leaf_nodes or np.inf
    if max_depth <= COMPLETE_DEPTH:
        depth = int(max_depth)
    else:
        depth = int(min(DEPTH_STEP * ceil_div(max(real_depth, 1), DEPTH_STEP), max_depth))

    if depth <= COMPLETE_DEPTH or max_leaves <= 2**COMPLETE_DEPTH:
        leaves = min(2.0**depth, max_leaves)
    else:
        leaves = np.add.reduceat(nodes.left < 0, roots).max()  # of the largest tree
    width = int(next_power_of_two(max(leaves, 2)))

    inner_slots = sum(min(2**layer, width) for layer in range(depth))
    entries = len(roots) * (inner_slots + width * nodes.values.shape[1])
    if depth > MAX_DEPTH or width > MAX_TABLE_ENTRIES or entries > MAX_ENTRIES:
        raise UsageError(
            f"trees of depth {real_depth} are too large to pad: they need {entries:,} entries; "
            "lower max_depth or max_leaf_nodes"
        )
    return depth, width


def next_slots(
    slots: np.ndarray, left: np.ndarray, right: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the node in each slot of the next depth, and the slot there of each slot's left child.

    While `width` allows, the children of slot i are in slots 2i and 2i + 1, and the second result is None.
    A slot that nothing leads to holds `NO_NODE`. As an index, that reads the last node, which is a leaf.
    """
    children = np.stack([left[slots], right[slots]], axis=2)
    children[slots == NO_NODE] = NO_NODE
    children = children.reshape(len(slots), -1)
    if children.shape[1] <= width:
        return children, None
    # Each tree's real children move to the front, keeping their order.
    is_real = children != NO_NODE
    real_before = is_real.cumsum(axis=1) - is_real
    trees, _ = np.nonzero(is_real)
    packed = np.full((len(slots), width), NO_NODE)
    packed[trees, real_before[is_real]] = children[is_real]
    return packed, np.minimum(real_before[:, ::2], width - 1)


def _depth(nodes: Tree, roots: np.ndarray) -> int:
    """Return the depth of the deepest tree."""
    depth, inner = 0, roots[nodes.left[roots] >= 0]
    while len(inner):
        children = np.concatenate([nodes.left[inner], nodes.right[inner]])
        inner = children[nodes.left[children] >= 0]
        depth += 1
    return depth

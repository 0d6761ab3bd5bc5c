"""The trees of seeds that SoftSpokenOT starts from (Roy, Crypto 2022).

The client grows a whole tree of 16 leaves (Goldreich, Goldwasser and Micali, 1986). The server has 4 bits δ,
and gets a tree that is *punctured* at δ: it can compute every leaf but that one.
"""

import hashlib
import operator
from functools import reduce
from typing import NamedTuple

from .entropy import Entropy

DEPTH = 4
SEED_BYTES = 16
WITNESS_BYTES = 32
COMMITMENT_BYTES = 2 * WITNESS_BYTES


class Tree(NamedTuple):
    """A whole tree. A leaf's number has the turn from the root as its lowest bit."""

    leaves: list[int]
    level_sums: list[tuple[int, int]]
    """For each level, the XOR of all left children and the XOR of all right children."""


def grow(entropy: Entropy) -> Tree:
    """Grow a tree from a random root."""
    nodes, level_sums = entropy.integers(1, 8 * SEED_BYTES), []
    for _ in range(DEPTH):
        left, right = _children(nodes)
        nodes = left + right
        level_sums.append((_xor(left), _xor(right)))
    return Tree(nodes, level_sums)


def grow_punctured(delta: int, sums: list[int]) -> list[int]:
    """Return leaf x ⊕ δ for each x, given each level's sum on the side that δ does not take.

    The first, which would be leaf δ, is junk.
    """
    nodes = [0]  # At every level, node 0 stands for the unknown one on the path to δ.
    for level, total in enumerate(sums):
        left, right = _children(nodes)
        on_path, off_path = (right, left) if delta >> level & 1 else (left, right)
        # The sum has one unknown term, which is the sibling of the next node on the path.
        off_path[0] = total ^ _xor(off_path[1:])
        nodes = on_path + off_path
    return nodes


def commit(leaves: list[int]) -> bytes:
    """Commit to a whole tree, with the XOR of its leaves' witnesses and a digest of them all."""
    witnesses = [witness(leaf) for leaf in leaves]
    return _xor(witnesses).to_bytes(WITNESS_BYTES) + _digest(witnesses)


def is_consistent(delta: int, punctured: list[int], commitment: bytes) -> bool:
    """Return whether the leaves of a punctured tree are those that the client committed to."""
    total, digest = int.from_bytes(commitment[:WITNESS_BYTES]), commitment[WITNESS_BYTES:]
    known = [witness(leaf) for leaf in punctured[1:]]
    witnesses = [total ^ _xor(known), *known]
    return _digest([witnesses[x ^ delta] for x in range(len(witnesses))]) == digest


def stream_key(leaf: int) -> bytes:
    """Return the AES key of a leaf's stream."""
    return _expand(leaf)[:SEED_BYTES]


def witness(leaf: int) -> int:
    """Return a value that identifies a leaf, and says nothing of its stream."""
    return int.from_bytes(_expand(leaf)[SEED_BYTES:])


def _children(nodes: list[int]) -> tuple[list[int], list[int]]:
    digests = [hashlib.sha256(node.to_bytes(SEED_BYTES)).digest() for node in nodes]
    left = [int.from_bytes(digest[:SEED_BYTES]) for digest in digests]
    right = [int.from_bytes(digest[SEED_BYTES:]) for digest in digests]
    return left, right


def _expand(leaf: int) -> bytes:
    return hashlib.sha384(leaf.to_bytes(SEED_BYTES)).digest()


def _digest(witnesses: list[int]) -> bytes:
    return hashlib.sha256(b"".join(number.to_bytes(WITNESS_BYTES) for number in witnesses)).digest()


def _xor(numbers: list[int]) -> int:
    return reduce(operator.xor, numbers, 0)

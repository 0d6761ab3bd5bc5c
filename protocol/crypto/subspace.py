"""The small-field VOLE of SoftSpokenOT (Roy, Crypto 2022, §3), over 16 elements.

For each 4 bits δ of Δ, the client has 16 streams r_x and the server all but r_δ. The client folds its
streams into u = ⊕ r_x and v_j = ⊕ {r_x: bit j of x is set}. The server numbers its streams x ⊕ δ and
folds them likewise. The missing stream, now number 0, is in no such sum, and each equals v_j ⊕ δ_j·u.
"""

import hashlib
from collections.abc import Callable
from functools import reduce

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .entropy import Entropy

DEPTH = 4
TREES = 128 // DEPTH
SEED = 16
PROOF = 32
"""The bytes in a leaf's witness, and in the digest of a tree's witnesses."""


def plant(entropy: Entropy) -> tuple[list[int], list[tuple[int, int]]]:
    """Grow a GGM tree. Give its leaves, and at each level the XOR of all left and of all right children."""
    nodes, sums = entropy.integers(1, 8 * SEED), []
    for _ in range(DEPTH):
        left, right = _children(nodes)
        nodes = left + right
        sums.append((_xor(left), _xor(right)))
    return nodes, sums


def regrow(delta: int, sums: list[int]) -> list[int]:
    """Give leaf x ⊕ δ for each x, from each level's sum on the side that δ does not take.

    The first, which would be leaf δ, is junk.
    """
    nodes = [0]
    for level, total in enumerate(sums):
        children = _children(nodes)
        taken, other = children[::-1] if delta >> level & 1 else children
        nodes = [*taken, total ^ _xor(other[1:]), *other[1:]]
    return nodes


def prove(leaves: list[int]) -> bytes:
    """Commit to a tree: the XOR of its leaves' witnesses, and a digest of them all."""
    witnesses = [_expand(leaf)[1] for leaf in leaves]
    return _xor(witnesses).to_bytes(PROOF) + _digest(witnesses)


def is_consistent(delta: int, leaves: list[int], proof: bytes) -> bool:
    """Whether regrown leaves are those that `prove` committed to. The XOR supplies the missing witness."""
    witnesses = [_expand(leaf)[1] for leaf in leaves[1:]]
    witnesses.insert(0, int.from_bytes(proof[:PROOF]) ^ _xor(witnesses))
    return _digest([witnesses[x ^ delta] for x in range(len(witnesses))]) == proof[PROOF:]


def row_hashes(key: bytes, rows: np.ndarray) -> np.ndarray:
    """Give GHASH of each row of words: a universal hash of 128 bits that is linear under XOR.

    AES-GCM's tag on associated data is GHASH plus a constant, which the tag of a row of zeros cancels.
    """
    tag, nonce = AESGCM(key).encrypt, bytes(12)
    tags = [tag(nonce, b"", row) for row in (bytes(rows[0].nbytes), *rows.view(np.uint8))]
    hashes = np.frombuffer(b"".join(tags), "<u8").reshape(-1, 2)
    return hashes[1:] ^ hashes[0]


def stream_from(leaf: int) -> Callable[[bytes], bytes]:
    """AES-CTR under a leaf's key. Each call encrypts the next bytes."""
    return Cipher(algorithms.AES(_expand(leaf)[0]), modes.CTR(bytes(16))).encryptor().update


def _children(nodes: list[int]) -> tuple[list[int], list[int]]:
    digests = [hashlib.sha256(node.to_bytes(SEED)).digest() for node in nodes]
    return [int.from_bytes(d[:SEED]) for d in digests], [int.from_bytes(d[SEED:]) for d in digests]


def _expand(leaf: int) -> tuple[bytes, int]:
    """A leaf's stream key, and its witness, which says nothing of the key."""
    digest = hashlib.sha384(leaf.to_bytes(SEED)).digest()
    return digest[:SEED], int.from_bytes(digest[SEED:])


def _digest(witnesses: list[int]) -> bytes:
    return hashlib.sha256(b"".join(witness.to_bytes(PROOF) for witness in witnesses)).digest()


def _xor(numbers: list[int]) -> int:
    return reduce(int.__xor__, numbers, 0)


class Streams:
    """AES-CTR from every leaf of every tree. They only ever move forward."""

    def __init__(self, trees: list[list[int]]) -> None:
        self._streams = [stream_from(leaf) for leaves in trees for leaf in leaves]

    def fold(self, words: int) -> np.ndarray:
        """Give the next 64·words columns: 128 rows of v, then a row of u for each tree."""
        zeros, folded = bytes(8 * words), np.empty((128 + TREES, words), np.uint64)
        v, u = folded[:128].reshape(TREES, DEPTH, words), folded[128:]
        # A few trees at a time stay in the cache.
        step = max(1, min(TREES, 2048 // words))
        for tree in range(0, TREES, step):
            streams = self._streams[tree << DEPTH : (tree + step) << DEPTH]
            r = np.frombuffer(b"".join([stream(zeros) for stream in streams]), "<u8")
            r = r.reshape(-1, 1 << DEPTH, words)
            for bit in reversed(range(DEPTH)):
                clear, is_set = r[:, : 1 << bit], r[:, 1 << bit :]
                np.bitwise_xor.reduce(is_set, axis=1, out=v[tree : tree + step, bit])
                r = clear ^ is_set
            u[tree : tree + step] = r[:, 0]
        return folded

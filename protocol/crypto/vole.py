"""The small-field VOLE of SoftSpokenOT (Roy, Crypto 2022, §3), over 16 elements.

For each 4 bits δ of Δ there is a tree of seeds (ggm.py), and each leaf x gives a stream of bits r_x.

1. The client, which has all 16 streams, sums them: u = ⊕ r_x, and v_j = ⊕ {r_x: bit j of x is set}.
2. The server numbers its streams x ⊕ δ, so that the one it lacks is number 0 and is in no v_j.
3. It takes the same sums, and so gets w_j = v_j ⊕ δ_j·u.
"""

from collections.abc import Callable

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .ggm import DEPTH, stream_key

TREES = 128 // DEPTH
LEAVES = 1 << DEPTH
WORDS_IN_CACHE = 1 << 15

_FROM_ZERO = modes.CTR(bytes(16))


class Streams:
    """The streams of every leaf of every tree. They only ever move forward."""

    def __init__(self, trees: list[list[int]]) -> None:
        self._streams = [stream_from(leaf) for leaves in trees for leaf in leaves]

    def next_sums(self, words: int) -> np.ndarray:
        """Return the next `words` of the sums: 128 rows of v (or w), and then a row of u for each tree."""
        zeros, sums = bytes(8 * words), np.empty((128 + TREES, words), np.uint64)
        v, u = sums[:128].reshape(TREES, DEPTH, words), sums[128:]
        at_once = max(1, WORDS_IN_CACHE // (LEAVES * words))
        for first in range(0, TREES, at_once):
            trees = slice(first, first + at_once)
            streams = self._streams[LEAVES * trees.start : LEAVES * trees.stop]
            r = np.frombuffer(b"".join([stream(zeros) for stream in streams]), "<u8")
            r = r.reshape(-1, LEAVES, words)
            # Once a bit's sum is taken, leaves that differ only in that bit can be added up.
            for bit in reversed(range(DEPTH)):
                bit_clear, bit_set = r[:, : 1 << bit], r[:, 1 << bit :]
                np.bitwise_xor.reduce(bit_set, axis=1, out=v[trees, bit])
                r = bit_clear ^ bit_set
            u[trees] = r[:, 0]
        return sums


def stream_from(leaf: int) -> Callable[[bytes], bytes]:
    """Return AES-CTR under a leaf's key. Each call encrypts the next bytes."""
    return Cipher(algorithms.AES(stream_key(leaf)), _FROM_ZERO).encryptor().update


def row_hashes(key: bytes, rows: np.ndarray) -> np.ndarray:
    """Return GHASH of each row of words: a universal hash of 128 bits that is linear under XOR.

    AES-GCM's tag on associated data is GHASH plus a constant, which the tag of a row of zeros cancels.
    """
    tag, nonce = AESGCM(key).encrypt, bytes(12)
    zeros = bytes(rows[0].nbytes)
    tags = [tag(nonce, b"", row) for row in (zeros, *rows.view(np.uint8))]
    hashes = np.frombuffer(b"".join(tags), "<u8").reshape(-1, 2)
    return hashes[1:] ^ hashes[0]

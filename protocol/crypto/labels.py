"""Wire labels, and the hash that both garbling and OT apply to them.

A label is 128 bits, held as two adjacent uint64 on an array's last axis. The server has each wire's
label for 0; the client has that label for a 0, or that label ⊕ Δ for a 1. Δ is odd, so a label's lowest
bit, its *colour*, tells the two apart without saying which is which.
"""

import hashlib

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from .entropy import Unshared

LABEL = np.dtype("V16")
"""A whole label as one element, for moving labels about."""
BLOCKS_A_KEY = 1 << 20
_ALL_IF_ODD = np.array([[0, 0], [-1, -1]]).view(LABEL).ravel()


def colours(labels: np.ndarray) -> np.ndarray:
    """The lowest bit of each label."""
    return labels[..., ::2].view(np.int64) & 1


def spread(bits: np.ndarray) -> np.ndarray:
    """Each bit as a label of all zeros or all ones."""
    return _ALL_IF_ODD.take(bits).view(np.uint64)


class Hash(Unshared):
    """H(x, i) = π(π(x) ⊕ i) ⊕ π(x), with π AES (Guo, Katz, Wang and Yu, S&P 2020, §7.4).

    The tweak i comes from one counter that lasts as long as Δ does. A tweak used twice can reveal Δ.
    A search for Δ aims at all the hashes under one AES key at once, so the key changes often. Both
    parties derive it from the seed and the counter; it need not be secret.
    """

    def __init__(self, seed: bytes) -> None:
        super().__init__()
        self._seed, self.next_tweak = seed, 0
        self.change_key()

    def change_key(self) -> None:
        """Both parties must do this at the same point."""
        key = hashlib.sha256(self._seed + self.next_tweak.to_bytes(8)).digest()[:16]
        self._permute_into = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update_into
        self._key_ends = self.next_tweak + BLOCKS_A_KEY

    def __call__(self, labels: np.ndarray, blocks: int = 1) -> np.ndarray:
        """Give `blocks` adjacent blocks for each label.

        Leading axes hold the alternative labels of the same wires, which share their tweaks.
        """
        start = self._reserve(labels.shape[-1] // 2 * blocks)
        once = self._permute(labels)
        if blocks > 1:
            once = once.view(LABEL).repeat(blocks, axis=-1).view(np.uint64)
        return self._finish(once, np.arange(start, start + once.shape[-1], dtype=np.uint64))

    def one_block_of(self, labels: np.ndarray, blocks: int, which: np.ndarray) -> np.ndarray:
        """Give only block which[i] of the `blocks` for label i."""
        first = self._reserve(len(which) * blocks) + 2 * (np.arange(len(which)) * blocks + which)
        tweaks = (first[:, None] + np.arange(2)).astype(np.uint64).ravel()
        return self._finish(self._permute(labels), tweaks)

    def _reserve(self, count: int) -> int:
        """Tweak i is the block (2i, 2i + 1). Give the first word of the next `count` tweaks."""
        self.refuse_forks()
        if self.next_tweak + count > self._key_ends:
            self.change_key()
        self.next_tweak += count
        return 2 * (self.next_tweak - count)

    def _finish(self, once: np.ndarray, tweaks: np.ndarray) -> np.ndarray:
        twice = self._permute(once ^ tweaks)
        twice ^= once
        return twice

    def _permute(self, blocks: np.ndarray) -> np.ndarray:
        # `update_into` asks for a block to spare.
        out = np.empty(blocks.size + 2, np.uint64)
        self._permute_into(blocks.ravel().data.cast("B"), out.data.cast("B"))
        return out[:-2].reshape(blocks.shape)


def transpose(rows: np.ndarray, out: np.ndarray) -> None:
    """Turn 128 rows of bits into a label for each column (Eklundh 1972), in the order that `row_of` takes.

    This overwrites `rows`. `out` has the shape (64, words in a row, 2).
    """
    words = rows.shape[1]
    for shift in (32, 16, 8, 4, 2, 1):
        upper, lower = rows.reshape(-1, 2, shift * words).swapaxes(0, 1)
        swapped = upper >> np.uint64(shift)
        swapped ^= lower
        swapped &= np.uint64((2**64 - 1) // (2**shift + 1))
        lower ^= swapped
        swapped <<= np.uint64(shift)
        upper ^= swapped
    out[..., 0], out[..., 1] = rows[:64], rows[64:]


def row_of(bits: np.ndarray) -> np.ndarray:
    """Pack bits into words. Bit 0 of every word is filled first, which spares `transpose` a reordering."""
    return np.packbits(bits.reshape(64, -1).T.ravel(), bitorder="little").view("<u8")


def keep_freed_memory() -> None:
    """Make glibc reuse the memory of label arrays, and so save about a third of a query's time.

    It gives large freed blocks back to the system, to be faulted in afresh by the next query, until it
    has seen a larger one freed. This does nothing under other allocators.
    """
    np.empty(1 << 24, np.uint8)

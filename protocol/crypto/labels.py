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
BLOCKS_A_KEY = 1 << 16
KEPT_WORDS = (1 << 17) + 32
KEPT_SIZES = 256
_ALL_IF_ODD = np.array([[0, 0], [-1, -1]]).view(LABEL).ravel()


def colours(labels: np.ndarray) -> np.ndarray:
    """The lowest bit of each label."""
    return labels[..., ::2].view(np.int64) & 1


def spread(bits: np.ndarray) -> np.ndarray:
    """Each bit as a label of all zeros or all ones."""
    return _ALL_IF_ODD.take(bits).view(np.uint64)


class Scratch:
    """The arrays for hashing so many labels. Fill in `labels`, and `Hash.run` fills in `hashes`.

    Each has a line for each alternative label of the wires. For a small layer of gates, slicing and
    allocating would take longer than the arithmetic, so that is done once, here.
    """

    def __init__(self, memory: np.ndarray, alternatives: int, words: int, blocks: int) -> None:
        size, self.blocks = alternatives * words, blocks
        # Each part has a block to spare, which `update_into` asks for.
        first, second, third, fourth = memory[: self.words_needed(alternatives, words, blocks)].reshape(4, -1)
        self.labels, self.once = (part[:size].reshape(alternatives, -1) for part in (first, second))
        self.mixed, self.hashes, self.repeated = (
            part[: size * blocks].reshape(alternatives, -1) for part in (first, third, fourth)
        )
        self.label_bytes, self.mixed_bytes = self.labels.data.cast("B"), self.mixed.data.cast("B")
        self.once_bytes, self.hash_bytes = second.data.cast("B"), third.data.cast("B")
        self.counting = _counting(words * blocks)

        # `masks` shares its memory with `repeated`, which one block a label does not need.
        self.first, self.masks = self.labels[0], fourth[:words]
        self._low_words, self._here, self._before = _low_bits(words), third[1 : words + 1], third[:words]

    @staticmethod
    def words_needed(alternatives: int, words: int, blocks: int) -> int:
        return 4 * (alternatives * words * blocks + 8)

    def find_masks(self) -> np.ndarray:
        """Give `spread(colours(labels[0]))`, in contiguous passes, which are three times as fast."""
        np.bitwise_and(self.first, self._low_words, self._here)
        np.negative(self._here, self._here)
        self._before[0] = 0
        return np.bitwise_or(self._here, self._before, self.masks)


_COUNTING, _LOW_BITS = np.arange(1 << 16, dtype=np.uint64), np.tile(np.array([1, 0], np.uint64), 1 << 15)


def _counting(words: int) -> np.ndarray:
    return _COUNTING[:words] if words <= len(_COUNTING) else np.arange(words, dtype=np.uint64)


def _low_bits(words: int) -> np.ndarray:
    return _LOW_BITS[:words] if words <= len(_LOW_BITS) else np.resize(_LOW_BITS, words)


class Hash(Unshared):
    """H(x, i) = π(π(x) ⊕ i) ⊕ π(x), with π AES (Guo, Katz, Wang and Yu, S&P 2020, §7.4).

    The tweak i comes from one counter that lasts as long as Δ does. A tweak used twice can reveal Δ.
    A search for Δ aims at all the hashes under one AES key at once, so the key changes often. Both
    parties derive it from the seed and the counter; it need not be secret.
    """

    def __init__(self, seed: bytes) -> None:
        super().__init__()
        self._seed, self.next_tweak = seed, 0
        self._memory, self._scratches = np.empty(KEPT_WORDS, np.uint64), dict[tuple[int, int, int], Scratch]()
        self.change_key()

    def change_key(self) -> None:
        """Both parties must do this at the same point."""
        key = hashlib.sha256(self._seed + self.next_tweak.to_bytes(8)).digest()[:16]
        self._permute = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update_into
        self._key_ends = self.next_tweak + BLOCKS_A_KEY

    def scratch(self, alternatives: int, words: int, blocks: int = 1) -> Scratch:
        """Give arrays for hashing `words` of labels to `blocks` blocks each. They are shared."""
        size = alternatives, words, blocks
        if size not in self._scratches:
            if (needed := Scratch.words_needed(*size)) > KEPT_WORDS:
                return Scratch(np.empty(needed, np.uint64), *size)
            if len(self._scratches) == KEPT_SIZES:
                self._scratches.clear()
            self._scratches[size] = Scratch(self._memory, *size)
        return self._scratches[size]

    def run(self, scratch: Scratch, tweaks: np.ndarray | None = None) -> np.ndarray:
        """Hash the labels, which are overwritten. The alternatives for one wire share their tweaks."""
        if tweaks is None:
            tweaks = scratch.counting + self._reserve(len(scratch.counting) // 2)
        self._permute(scratch.label_bytes, scratch.once_bytes)
        once = scratch.once
        if scratch.blocks > 1:
            _repeat(once, scratch.blocks, once := scratch.repeated)
        np.bitwise_xor(once, tweaks, scratch.mixed)
        self._permute(scratch.mixed_bytes, scratch.hash_bytes)
        return np.bitwise_xor(scratch.hashes, once, scratch.hashes)

    def __call__(self, labels: np.ndarray, blocks: int = 1) -> np.ndarray:
        """Give `blocks` adjacent blocks for each label. `labels` has a line for each alternative."""
        scratch = self.scratch(len(labels), labels.shape[1], blocks)
        scratch.labels[:] = labels
        return self.run(scratch)

    def one_block_of(self, labels: np.ndarray, blocks: int, which: np.ndarray) -> np.ndarray:
        """Give only block which[i] of the `blocks` for label i."""
        first = self._reserve(len(which) * blocks) + 2 * (np.arange(len(which)) * blocks + which)
        scratch = self.scratch(1, len(labels))
        scratch.labels[:] = labels
        return self.run(scratch, (first[:, None] + np.arange(2)).astype(np.uint64).ravel())

    def _reserve(self, count: int) -> int:
        """Tweak i is the block (2i, 2i + 1). Give the first word of the next `count` tweaks."""
        self.refuse_forks()
        if self.next_tweak + count > self._key_ends:
            self.change_key()
        self.next_tweak += count
        return 2 * (self.next_tweak - count)


def _repeat(labels: np.ndarray, times: int, out: np.ndarray) -> None:
    source, copies = labels.view(LABEL).ravel(), out.view(LABEL).reshape(-1, times)
    if times > 4:
        copies[:] = source[:, None]
        return
    # numpy is slow along a short last axis.
    for copy in copies.T:
        copy[:] = source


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

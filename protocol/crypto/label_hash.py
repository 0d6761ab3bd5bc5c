"""The hash that garbling and oblivious transfer apply to labels.

H(x, i) = π(π(x) ⊕ i) ⊕ π(x), where π is AES (Guo, Katz, Wang and Yu, S&P 2020, §7.4).

The tweak i comes from one counter that lasts as long as Δ does, because a tweak used twice can reveal Δ.
A search for Δ aims at all the hashes under one AES key at once, so the key changes often. Both parties
derive it from a seed and the counter. It need not be secret.
"""

import hashlib

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from .entropy import Unshared
from .hash_buffers import BufferCache, HashBuffers
from .labels import LABEL

BLOCKS_A_KEY = 1 << 16


class LabelHash(Unshared):
    """Hashes labels, each under tweaks of its own. Both parties must make the same calls in one order."""

    def __init__(self, seed: bytes) -> None:
        super().__init__()
        self._seed = seed
        self.next_tweak = 0
        self.buffers = BufferCache().get
        self.change_key()

    def __call__(self, labels: np.ndarray, blocks: int = 1) -> np.ndarray:
        """Return `blocks` adjacent blocks of hash for each label.

        `labels` has a row for each alternative label of the wires. The alternatives share their tweaks.
        """
        alternatives, words = labels.shape
        buffers = self.buffers(alternatives, words, blocks)
        buffers.labels[:] = labels
        return self.run(buffers)

    def one_block_of(self, labels: np.ndarray, blocks: int, which: np.ndarray) -> np.ndarray:
        """Return, for label i, only block which[i] of the `blocks` that a plain call would give."""
        first_word = self._reserve(len(which) * blocks)
        low_words = first_word + 2 * (np.arange(len(which)) * blocks + which)
        tweaks = np.stack([low_words, low_words + 1], axis=1).astype(np.uint64).ravel()
        buffers = self.buffers(1, len(labels))
        buffers.labels[:] = labels
        return self.run(buffers, tweaks)

    def run(self, buffers: HashBuffers, tweaks: np.ndarray | None = None) -> np.ndarray:
        """Hash `buffers.labels`, which are overwritten, into `buffers.hashes`."""
        if tweaks is None:
            tweaks = buffers.word_numbers + self._reserve(buffers.tweak_count)
        self._permute(buffers.label_bytes, buffers.permuted_bytes)
        permuted = buffers.permuted
        if buffers.blocks > 1:
            _repeat(permuted, buffers.blocks, out=buffers.repeated)
            permuted = buffers.repeated
        np.bitwise_xor(permuted, tweaks, buffers.tweaked)
        self._permute(buffers.tweaked_bytes, buffers.hash_bytes)
        return np.bitwise_xor(buffers.hashes, permuted, buffers.hashes)

    def change_key(self) -> None:
        """Move on to a new AES key. Both parties must do this at the same point."""
        key = hashlib.sha256(self._seed + self.next_tweak.to_bytes(8)).digest()[:16]
        self._permute = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update_into
        self._key_ends = self.next_tweak + BLOCKS_A_KEY

    def _reserve(self, count: int) -> int:
        """Take the next `count` tweaks, and return their first word. Tweak i is the words (2i, 2i + 1)."""
        self.refuse_forks()
        first = self.next_tweak
        if first + count > self._key_ends:
            self.change_key()
        self.next_tweak = first + count
        return 2 * first


def _repeat(labels: np.ndarray, times: int, out: np.ndarray) -> None:
    """Write each label so many times running."""
    source, copies = labels.view(LABEL).ravel(), out.view(LABEL).reshape(-1, times)
    if times > 4:
        copies[:] = source[:, None]
        return
    # numpy is slow along a short last axis.
    for copy in copies.T:
        copy[:] = source

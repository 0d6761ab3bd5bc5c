"""Working memory for the hash of labels. This is all tuning, and changes no result.

For a small layer of gates, allocating and slicing arrays would take longer than the arithmetic, so the
arrays for each size are laid out once. All sizes share one block of memory, which stays in the cache.
"""

import numpy as np

SHARED_WORDS = (1 << 17) + 32
MOST_SIZES = 256
SPARE_WORDS = 8
"""AES's `update_into` asks for a block more than it writes."""

_WORD_NUMBERS = np.arange(1 << 16, dtype=np.uint64)
_COLOUR_BITS = np.tile(np.array([1, 0], np.uint64), 1 << 15)


class HashBuffers:
    """The arrays of one call of the hash. Each has a row for each alternative label of the wires.

    Fill in `labels`, and `LabelHash.run` fills in `hashes`. Arrays that are never needed together overlap:
    `tweaked` overwrites `labels`, `repeated` overwrites `masks`, and `find_masks` works in `hashes`.
    """

    def __init__(self, memory: np.ndarray, alternatives: int, words: int, blocks: int) -> None:
        def rows(area: np.ndarray, width: int) -> np.ndarray:
            return area[: alternatives * width].reshape(alternatives, width)

        self.blocks, self.tweak_count = blocks, words * blocks // 2
        self.word_numbers = _word_numbers(words * blocks)
        inputs, middle, outputs, spare = memory[: words_needed(alternatives, words, blocks)].reshape(4, -1)

        # The steps of the hash, in order.
        self.labels = rows(inputs, words)
        self.permuted = rows(middle, words)
        self.repeated = rows(spare, words * blocks)
        self.tweaked = rows(inputs, words * blocks)
        self.hashes = rows(outputs, words * blocks)

        # The same as AES takes them.
        self.label_bytes, self.permuted_bytes = self.labels.data.cast("B"), middle.data.cast("B")
        self.tweaked_bytes, self.hash_bytes = self.tweaked.data.cast("B"), outputs.data.cast("B")

        self.first_labels = self.labels[0]
        self.masks = spare[:words]
        """What `find_masks` fills in. It outlasts the hash only if there is one block a label."""
        self._colour_bits = _colour_bits(words)
        self._in_low_words, self._in_high_words = outputs[1 : words + 1], outputs[:words]

    def find_masks(self) -> np.ndarray:
        """Return `bit_masks(colours(first_labels))`, by contiguous passes, which are three times as fast."""
        np.bitwise_and(self.first_labels, self._colour_bits, self._in_low_words)
        np.negative(self._in_low_words, self._in_low_words)
        # The two views are one word apart, so where one reads (mask, 0) the other reads (0, mask).
        self._in_high_words[0] = 0
        return np.bitwise_or(self._in_low_words, self._in_high_words, self.masks)


class BufferCache:
    """Keeps the buffers of the sizes that were used lately."""

    def __init__(self) -> None:
        self._memory = np.empty(SHARED_WORDS, np.uint64)
        self._by_size: dict[tuple[int, int, int], HashBuffers] = {}

    def get(self, alternatives: int, words: int, blocks: int = 1) -> HashBuffers:
        """Return buffers for hashing `words` of labels to `blocks` blocks each. The next hash spoils them."""
        size = alternatives, words, blocks
        if size not in self._by_size:
            if words_needed(*size) > SHARED_WORDS:
                return HashBuffers(np.empty(words_needed(*size), np.uint64), *size)
            if len(self._by_size) == MOST_SIZES:
                self._by_size.clear()
            self._by_size[size] = HashBuffers(self._memory, *size)
        return self._by_size[size]


def words_needed(alternatives: int, words: int, blocks: int) -> int:
    """Return the memory, in words, that buffers of this size take."""
    return 4 * (alternatives * words * blocks + SPARE_WORDS)


def _word_numbers(words: int) -> np.ndarray:
    return _WORD_NUMBERS[:words] if words <= len(_WORD_NUMBERS) else np.arange(words, dtype=np.uint64)


def _colour_bits(words: int) -> np.ndarray:
    return _COLOUR_BITS[:words] if words <= len(_COLOUR_BITS) else np.resize(_COLOUR_BITS, words)

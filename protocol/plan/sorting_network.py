"""Batcher's odd–even merge sort (1968), cut down to the comparators that reach the k least."""

from functools import lru_cache

import numpy as np

from ...arithmetic import ceil_div

Comparator = tuple[int, int]
"""Two positions. The lesser key goes to the first."""


@lru_cache(maxsize=8)
def network(size: int, k: int, *, ordered: bool = False) -> tuple[list[np.ndarray], list[int]]:
    """Give layers of independent comparators, and the positions where the k least end up."""
    comparators: list[Comparator] = []

    def merge(a: list[int], b: list[int], keep: int) -> list[int]:
        """The positions, in rising order, of the least `keep` of two sorted runs."""
        a, b = a[:keep], b[:keep]
        if not a or not b:
            return a + b
        if len(a) == len(b) == 1:
            comparators.append((a[0], b[0]))
            return (a + b)[:keep]
        evens, odds = merge(a[::2], b[::2], keep // 2 + 1), merge(a[1::2], b[1::2], keep // 2)
        pairs = list(zip(odds, evens[1:], strict=False))
        comparators.extend(pairs)
        paired = [position for pair in pairs for position in pair]
        return [evens[0], *paired, *odds[len(pairs) :], *evens[len(pairs) + 1 :]][:keep]

    def halves(start: int, stop: int) -> tuple[list[int], list[int]]:
        middle = start + _first_half(stop - start, k)
        return least(start, middle), least(middle, stop)

    def least(start: int, stop: int) -> list[int]:
        return merge(*halves(start, stop), k) if stop - start > 1 else list(range(start, stop))

    if ordered:
        winners = least(0, size)
    elif k >= size:
        winners = list(range(size))
    else:
        # The last merge needs no order: pairing one run with the other reversed leaves the k least.
        a, b = halves(0, size)
        comparators.extend((a[i], b[k - 1 - i]) for i in range(k - len(b), len(a)))
        winners = a + b[: k - len(a)]
    return _layers(comparators, size), winners


@lru_cache(maxsize=4096)
def network_size(size: int, k: int) -> tuple[int, int]:
    """Count the comparators of the ordered network without building it, and bound its layers."""
    if size == 1:
        return 0, 0
    a = _first_half(size, k)
    (first, first_depth), (second, second_depth) = network_size(a, k), network_size(size - a, k)
    merging, depth = _merge_size(a, size - a, k)
    return first + second + merging, max(first_depth, second_depth) + depth


@lru_cache(maxsize=4096)
def _merge_size(a: int, b: int, keep: int) -> tuple[int, int]:
    a, b = min(a, keep), min(b, keep)
    if not a or not b:
        return 0, 0
    if a == b == 1:
        return 1, 1
    evens, odds = (ceil_div(a, 2), ceil_div(b, 2), keep // 2 + 1), (a // 2, b // 2, keep // 2)
    (first, depth), (second, _) = _merge_size(*evens), _merge_size(*odds)
    pairs = min(odds[0] + odds[1], odds[2], evens[0] + evens[1] - 1, evens[2] - 1)
    return first + second + pairs, depth + 1


def _first_half(size: int, k: int) -> int:
    """Sorting whole runs of k first, rounded up to a power of two, wastes the fewest merges."""
    run = 1 << (k - 1).bit_length()
    return size // 2 if size <= run else ceil_div(size, 2 * run) * run


def _layers(comparators: list[Comparator], size: int) -> list[np.ndarray]:
    depth, layers = [0] * size, []
    for lower, upper in comparators:
        level = max(depth[lower], depth[upper])
        depth[lower] = depth[upper] = level + 1
        if level == len(layers):
            layers.append([])
        layers[level].append((lower, upper))
    return [np.array(layer).T for layer in layers]

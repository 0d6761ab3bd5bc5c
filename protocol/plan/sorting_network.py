"""Batcher's odd–even merge sort (1968), cut down to the comparators that reach the k least."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...arithmetic import ceil_div

Comparator = tuple[int, int]
"""Two positions. The lesser key goes to the first."""


@lru_cache(maxsize=8)
def network(size: int, k: int, *, ordered: bool = False) -> tuple[list[np.ndarray], list[int]]:
    """Return layers of independent comparators, and the positions where the k least end up.

    A layer has two rows: the positions that get the lesser keys, and those that get the greater.
    """
    comparators: list[Comparator] = []
    if ordered:
        winners = _sort(range(size), k, comparators)
    elif k >= size:
        winners = list(range(size))
    else:
        # The last merge needs no order: pairing one run with the other reversed leaves the k least.
        a, b = _sort_halves(range(size), k, comparators)
        comparators.extend((a[i], b[k - 1 - i]) for i in range(k - len(b), len(a)))
        winners = a + b[: k - len(a)]
    return _layers(comparators, size), winners


def _sort(positions: range, k: int, comparators: list[Comparator]) -> list[int]:
    """Add the comparators that sort the k least of these positions. Return where those are, least first."""
    if len(positions) <= 1:
        return list(positions)
    a, b = _sort_halves(positions, k, comparators)
    return _merge(a, b, k, comparators)


def _sort_halves(positions: range, k: int, comparators: list[Comparator]) -> tuple[list[int], list[int]]:
    middle = _first_half(len(positions), k)
    return _sort(positions[:middle], k, comparators), _sort(positions[middle:], k, comparators)


def _merge(a: list[int], b: list[int], keep: int, comparators: list[Comparator]) -> list[int]:
    """Add the comparators that merge two sorted runs. Return where the least `keep` are, least first."""
    a, b = a[:keep], b[:keep]
    if not a or not b:
        return a + b
    if len(a) == len(b) == 1:
        comparators.append((a[0], b[0]))
        return (a + b)[:keep]
    # 1. Merge the even-numbered keys of both runs, and likewise the odd-numbered.
    least, *evens = _merge(a[::2], b[::2], keep // 2 + 1, comparators)
    odds = _merge(a[1::2], b[1::2], keep // 2, comparators)
    # 2. The first even key is the least of all. After it, only neighbouring odd and even keys can be amiss.
    pairs = list(zip(odds, evens, strict=False))
    comparators.extend(pairs)
    paired = [position for pair in pairs for position in pair]
    return [least, *paired, *odds[len(pairs) :], *evens[len(pairs) :]][:keep]


def _first_half(size: int, k: int) -> int:
    """Return where to split. Runs of k, rounded up to a power of two, waste the fewest merges if whole."""
    run = 1 << (k - 1).bit_length()
    return size // 2 if size <= run else ceil_div(size, 2 * run) * run


def _layers(comparators: list[Comparator], size: int) -> list[np.ndarray]:
    """Put each comparator in the first layer where both of its keys are ready."""
    ready, layers = [0] * size, []
    for lower, upper in comparators:
        level = max(ready[lower], ready[upper])
        ready[lower] = ready[upper] = level + 1
        if level == len(layers):
            layers.append([])
        layers[level].append((lower, upper))
    return [np.array(layer).T for layer in layers]


class NetworkSize(NamedTuple):
    """The number of a network's comparators, and a bound on the number of its layers."""

    comparators: int
    layers: int


@lru_cache(maxsize=4096)
def network_size(size: int, k: int) -> NetworkSize:
    """Measure the ordered network without building it. This follows `_sort`, with lengths for lists."""
    if size == 1:
        return NetworkSize(0, 0)
    middle = _first_half(size, k)
    a, b = network_size(middle, k), network_size(size - middle, k)
    merge = _merge_size(middle, size - middle, k)
    comparators = a.comparators + b.comparators + merge.comparators
    return NetworkSize(comparators, max(a.layers, b.layers) + merge.layers)


@lru_cache(maxsize=4096)
def _merge_size(a: int, b: int, keep: int) -> NetworkSize:
    a, b = min(a, keep), min(b, keep)
    if a == 0 or b == 0:
        return NetworkSize(0, 0)
    if a == b == 1:
        return NetworkSize(1, 1)
    a_evens, b_evens, a_odds, b_odds = ceil_div(a, 2), ceil_div(b, 2), a // 2, b // 2
    evens, odds = _merge_size(a_evens, b_evens, keep // 2 + 1), _merge_size(a_odds, b_odds, keep // 2)
    pairs = min(a_odds + b_odds, a_evens + b_evens - 1, keep // 2)
    return NetworkSize(evens.comparators + odds.comparators + pairs, evens.layers + 1)

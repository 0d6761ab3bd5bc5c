"""The k least of a vector, by Batcher's odd–even merge sort (1968) cut down to what reaches them."""

from functools import lru_cache

import numpy as np

from ..core.party import Steps
from .engine import Numbers, SelectionEngine


def top_k(engine: SelectionEngine, keys: Numbers, k: int) -> Steps[Numbers]:
    """In no particular order."""
    layers, winners = network(len(keys), k)
    lanes = keys.lanes.copy()
    keys = Numbers(lanes, keys.bits)
    with engine.party.phase("top-k"):
        for level, (lower, upper) in enumerate(layers, 1):
            with engine.party.phase(f"level-{level}"):
                lesser, greater = yield from engine.order(keys[lower], keys[upper])
            lanes[..., lower], lanes[..., upper] = lesser.lanes, greater.lanes
    return keys[winners]


@lru_cache(maxsize=8)
def network(size: int, k: int) -> tuple[list[np.ndarray], list[int]]:
    """Layers of independent comparators, each sending the lesser key to its first position."""
    comparators: list[tuple[int, int]] = []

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
        merged = [
            evens[0],
            *(i for pair in pairs for i in pair),
            *odds[len(pairs) :],
            *evens[len(pairs) + 1 :],
        ]
        return merged[:keep]

    def halves(start: int, stop: int) -> tuple[list[int], list[int]]:
        # Sorting whole runs of k first, rounded up to a power of two, wastes the fewest merges.
        run = 1 << (k - 1).bit_length()
        half = (stop - start) // 2 if stop - start <= run else -(-(stop - start) // (2 * run)) * run
        return least(start, start + half), least(start + half, stop)

    def least(start: int, stop: int) -> list[int]:
        return merge(*halves(start, stop), k) if stop - start > 1 else list(range(start, stop))

    if k >= size:
        return [], list(range(size))
    # The last merge needs no order: pairing one run with the other reversed leaves the k least.
    a, b = halves(0, size)
    pairs = [(a[i], b[k - 1 - i]) for i in range(k - len(b), len(a))]
    comparators.extend(pairs)
    return _layers(comparators, size), a + b[: k - len(a)]


def _layers(comparators: list[tuple[int, int]], size: int) -> list[np.ndarray]:
    depth, layers = [0] * size, []
    for lower, upper in comparators:
        level = max(depth[lower], depth[upper])
        depth[lower] = depth[upper] = level + 1
        if level == len(layers):
            layers.append([])
        layers[level].append((lower, upper))
    return [np.array(layer).T for layer in layers]

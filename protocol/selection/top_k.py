"""The k least of a vector, by a sorting network.

1. Build the network, which depends only on the length and on k. `plan/sorting_network.py` does this.
2. For each layer in turn, put each of its pairs of keys in order. A layer's pairs share their flights.
3. Read the positions where the network leaves the k least.
"""

import numpy as np

from ..core.party import Steps
from ..plan.sorting_network import network
from .engine import Numbers, SelectionEngine


def top_k(
    engine: SelectionEngine, keys: Numbers, k: int, groups: int = 1, *, ordered: bool = False
) -> Steps[Numbers]:
    """Return the k least keys, which come in rising order only if `ordered`. `groups` is as for `argmin`."""
    layers, winners = network(len(keys) // groups, k, ordered=ordered)
    # The layers work in place, and the caller's keys must stay as they are.
    keys = Numbers(keys.lanes.copy(), keys.bits)
    with engine.party.phase("top-k"):
        for level, layer in enumerate(layers, 1):
            lower, upper = (in_every_group(positions, groups) for positions in layer)
            with engine.party.phase(f"level-{level}"):
                lesser, greater = yield from engine.order(keys[lower], keys[upper])
            keys.lanes[..., lower], keys.lanes[..., upper] = lesser.lanes, greater.lanes
    return keys[in_every_group(np.array(winners), groups)]


def in_every_group(positions: np.ndarray, groups: int) -> np.ndarray:
    """Return the indices of these positions when `groups` vectors are interleaved."""
    return (positions[:, None] * groups + np.arange(groups)).ravel()

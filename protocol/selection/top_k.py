"""The k least of a vector, by a sorting network whose layers each share their flights."""

import numpy as np

from ..core.party import Steps
from ..plan.sorting_network import network
from .engine import Numbers, SelectionEngine


def top_k(
    engine: SelectionEngine, keys: Numbers, k: int, groups: int = 1, *, ordered: bool = False
) -> Steps[Numbers]:
    """Give the k least keys, which come in rising order only if `ordered`. `groups` is as for `argmin`."""
    layers, winners = network(len(keys) // groups, k, ordered=ordered)
    keys = Numbers(keys.lanes.copy(), keys.bits)
    with engine.party.phase("top-k"):
        for level, layer in enumerate(layers, 1):
            lower, upper = (in_every_group(positions, groups) for positions in layer)
            with engine.party.phase(f"level-{level}"):
                lesser, greater = yield from engine.order(keys[lower], keys[upper])
            keys.lanes[..., lower], keys.lanes[..., upper] = lesser.lanes, greater.lanes
    return keys[in_every_group(np.array(winners), groups)]


def in_every_group(positions: np.ndarray, groups: int) -> np.ndarray:
    """The indices of these positions when `groups` vectors are interleaved."""
    return (positions[:, None] * groups + np.arange(groups)).ravel()

"""The least of a vector, by a tournament whose levels each share their flights.

Keys carry their class in their lowest bits, so the least key is the argmin, a tie goes to the lowest
class, and the order of the gallery changes nothing.
"""

from itertools import count

from ..core.party import Steps
from .engine import Numbers, SelectionEngine


def argmin(engine: SelectionEngine, keys: Numbers) -> Steps[Numbers]:
    levels = count(1)
    with engine.party.phase("argmin"):
        while len(keys) > 1:
            half = len(keys) // 2
            with engine.party.phase(f"level-{next(levels)}"):
                winners, _ = yield from engine.order(keys[:half], keys[half : 2 * half])
            keys = Numbers.concatenate(winners, keys[2 * half :])
    return keys

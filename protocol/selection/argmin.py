"""The least of a vector, by a tournament whose levels each share their flights.

Keys carry their class in their lowest bits, so the least key is the argmin, a tie goes to the lowest
class, and the order of the gallery changes nothing.
"""

from itertools import count

from ..core.party import Steps
from .engine import Numbers, SelectionEngine


def argmin(engine: SelectionEngine, keys: Numbers, groups: int = 1, name: str = "argmin") -> Steps[Numbers]:
    """Give the least key. Several `groups` can play side by side: key i is then in group i mod `groups`."""
    levels = count(1)
    with engine.party.phase(name):
        while len(keys) > groups:
            half = len(keys) // groups // 2 * groups
            with engine.party.phase(f"level-{next(levels)}"):
                winners = yield from engine.least(keys[:half], keys[half : 2 * half])
            keys = Numbers.concatenate(winners, keys[2 * half :]) if len(keys) > 2 * half else winners
    return keys

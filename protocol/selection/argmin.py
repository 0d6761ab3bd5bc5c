"""The least of a vector, by a tournament (Erkin et al., PETS 2009).

1. Pair each key of the first half with one of the second half.
2. Keep the lesser of each pair. All the pairs of a level share their flights.
3. Repeat with the winners, and any key that had no partner, until one is left.

Keys carry their class in their lowest bits, so the least key is the argmin, a tie goes to the lowest
class, and the order of the gallery changes nothing.
"""

from itertools import count

from ..core.party import Steps
from .engine import Numbers, SelectionEngine


def argmin(engine: SelectionEngine, keys: Numbers, groups: int = 1, name: str = "argmin") -> Steps[Numbers]:
    """Return the least key. Several `groups` can play side by side: key i is then in group i mod `groups`.

    Costs and transcripts report the steps under `name`.
    """
    levels = count(1)
    with engine.party.phase(name):
        while len(keys) > groups:
            pairs_per_group = len(keys) // groups // 2
            half = pairs_per_group * groups
            first, second, unpaired = keys[:half], keys[half : 2 * half], keys[2 * half :]
            with engine.party.phase(f"level-{next(levels)}"):
                winners = yield from engine.least(first, second)
            keys = Numbers.concatenate(winners, unpaired) if len(unpaired) else winners
    return keys

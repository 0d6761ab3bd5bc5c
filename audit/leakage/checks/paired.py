"""The same runs twice, with every party's randomness the same and only the secret swapped.

Whatever changes was changed by the secret. That shows what no number of independent runs could: one
extra operation, or a mask that is 2^30 times its value where it should be 2^40 times.
"""

import math
from collections.abc import Iterator

from ..findings import SECRETS, Chart, Evidence, histogram
from ..observations import OPENED, Place, Series
from ..pair import SecretPair
from ..runs import connections

GLANCE, PROOF = 4, 40
"""A few runs raise a suspicion. Chance would confirm it in so many about once in 2^40."""

PairedRuns = tuple[list[Series], list[Series]]


def paired(pair: SecretPair, seed: str) -> list[Evidence]:
    """Compare paired runs, for work that follows the secret and for masks that are too short."""
    return _examine(pair, seed, GLANCE) and _examine(pair, f"{seed}/again", PROOF)


def _examine(pair: SecretPair, seed: str, count: int) -> list[Evidence]:
    first, second = ([run for c in connections(pair, [i] * count, seed) for run in c.runs] for i in (0, 1))
    return [*_work((first, second)), *_masks((first, second), pair.spare_bits)]


def _work(runs: PairedRuns) -> Iterator[Evidence]:
    for place in dict.fromkeys(place for side in runs for run in side for place in run):
        if place.aspect == "count":
            first, second = ([run.get(place, [0])[0] for run in side] for side in runs)
            if changed := sum(a != b for a, b in zip(first, second, strict=True)):
                detail = f"the count changed with the secret alone in {changed} of {len(first)} runs"
                chart = histogram("operations in a run", dict(zip(SECRETS, (first, second), strict=True)))
                yield Evidence(place, "work", detail, changed / len(first), None, chart)


def _masks(runs: PairedRuns, due: int) -> Iterator[Evidence]:
    """A number below 2^w that the secret always moves by δ gives it away about once in 2^w/δ."""
    every = runs[0] + runs[1]
    for place, example in every[0].items():
        if not all(len(run.get(place, ())) == len(example) > 0 and _decrypted(place, run) for run in every):
            continue
        moves = [a[place].astype(object) - b[place] for a, b in zip(*runs, strict=True)]
        move = max(abs(column[0]) if len(set(column)) == 1 else 0 for column in zip(*moves, strict=True))
        width = max(int(run[place].max()) for run in every).bit_length()
        if move and move << due > 1 << width:
            spare = max(0.0, width - math.log2(move))
            detail = (
                f"the mask on a {place.aspect} has about {math.floor(spare)} spare bits, where {due} are due"
            )
            chart = Chart("spare bits", ["found", "due"], {"bits": [math.floor(spare), due]})
            yield Evidence(place, "mask", detail, 2**-spare, None, chart)


def _decrypted(place: Place, run: Series) -> bool:
    """Whether these are whole Paillier plaintexts or their slots. A share modulo 2^w needs no spare bits."""
    if place.message != OPENED or place.aspect != "value":
        return place.aspect == "plaintext"
    plaintexts = [p for p in run if p.aspect == "plaintext" and p.subprotocol == place.subprotocol]
    return any(_ones(run, p) == _ones(run, place) for p in plaintexts)


def _ones(run: Series, place: Place) -> int:
    return sum(int(number).bit_count() for number in run[place])

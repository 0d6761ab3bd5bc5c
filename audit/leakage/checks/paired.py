"""Makes the same runs twice, with every party's randomness the same and only the secret swapped.

Whatever changes was changed by the secret. That shows what no number of independent runs could: one
extra operation, or a mask that is 2^30 times its value where it should be 2^40 times.
"""

import math
from collections.abc import Iterator

from ..findings import SECRET_NAMES, Chart, Evidence, histogram
from ..observations import OPENED, Place, Series, all_places
from ..pair import SecretPair
from ..runs import play_runs

SCREENING_RUNS, CONFIRMING_RUNS = 4, 40
"""A few runs raise a suspicion. Chance would confirm it in the longer series about once in 2^40."""


def check_paired_runs(pair: SecretPair, seed: str) -> list[Evidence]:
    """Compare paired runs, for work that follows the secret and for masks that are too short."""
    if not _examine(pair, seed, SCREENING_RUNS):
        return []
    return _examine(pair, f"{seed}/again", CONFIRMING_RUNS)


def _examine(pair: SecretPair, seed: str, count: int) -> list[Evidence]:
    def runs_with(label: int) -> list[Series]:
        return [run for connection in play_runs(pair, [label] * count, seed) for run in connection.runs]

    first, second = runs_with(0), runs_with(1)
    return [*_uneven_work(first, second), *_short_masks(first, second, pair.spare_bits)]


def _uneven_work(first: list[Series], second: list[Series]) -> Iterator[Evidence]:
    for place in all_places(first + second):
        if place.aspect != "count":
            continue
        counts = [[run[place][0] if place in run else 0 for run in runs] for runs in (first, second)]
        changed = sum(1 for a, b in zip(*counts, strict=True) if a != b)
        if changed:
            detail = f"the count changed with the secret alone in {changed} of {len(first)} runs"
            chart = histogram("operations in a run", dict(zip(SECRET_NAMES, counts, strict=True)))
            yield Evidence(place, "work", detail, changed / len(first), None, chart)


def _short_masks(first: list[Series], second: list[Series], due: int) -> Iterator[Evidence]:
    """Report masks with fewer than `due` spare bits.

    A number below 2^w that the secret always shifts by δ gives the secret away about once in 2^w/δ.
    """
    runs = first + second
    for place, example in runs[0].items():
        same_length = all(len(run.get(place, ())) == len(example) for run in runs)
        if len(example) == 0 or not same_length or not all(_is_decrypted(place, run) for run in runs):
            continue
        differences = [a[place].astype(object) - b[place] for a, b in zip(first, second, strict=True)]
        constant_shifts = [abs(entry[0]) for entry in zip(*differences, strict=True) if len(set(entry)) == 1]
        shift = max(constant_shifts, default=0)
        width = max(int(run[place].max()) for run in runs).bit_length()
        if shift * 2**due > 2**width:
            spare = max(0.0, width - math.log2(shift))
            detail = (
                f"the mask on a {place.aspect} has about {math.floor(spare)} spare bits, where {due} are due"
            )
            chart = Chart("spare bits", ["found", "due"], {"bits": [math.floor(spare), due]})
            yield Evidence(place, "mask", detail, 2**-spare, None, chart)


def _is_decrypted(place: Place, run: Series) -> bool:
    """Say whether these are Paillier plaintexts or their slots. A share modulo 2^w needs no spare bits."""
    if place.message != OPENED or place.aspect != "value":
        return place.aspect == "plaintext"
    # Cutting plaintexts into slots keeps the number of bits that are set.
    plaintexts = [
        other for other in run if other.aspect == "plaintext" and other.subprotocol == place.subprotocol
    ]
    return any(_set_bits(run, other) == _set_bits(run, place) for other in plaintexts)


def _set_bits(run: Series, place: Place) -> int:
    return sum(int(number).bit_count() for number in run[place])

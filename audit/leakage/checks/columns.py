"""Every number that a party saw, as a column over the runs, and the sets of them that are tried together."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement, zip_longest
from typing import NamedTuple

import numpy as np

from ..observations import OPENED, Place, Series

ASPECTS = ("value", "byte", "plaintext")
MOST_COLUMNS = 1 << 13
LONGEST_NUMBER = 512
"""A field of up to this many bytes is also read as one big-endian number."""
SHORT, MOST_SETS = 8, 256
WORD_BYTES = 16


class Column(NamedTuple):
    """One number of the view. `entry` is its place in its series, or None if it sums up the series."""

    place: Place
    entry: int | None
    name: str


def numbers_of(run: Series) -> Series:
    """Keep the series that may be related, each cut to an equal share of `MOST_COLUMNS`, and their totals."""
    series = {place: values for place, values in run.items() if place.aspect in ASPECTS and len(values)}
    most = max(SHORT, MOST_COLUMNS // max(1, sum(len(values) > SHORT for values in series.values())))
    kept = {place: values[:most] for place, values in series.items()}
    for place, values in series.items():
        if place.aspect == "byte" and 1 < len(values) <= LONGEST_NUMBER:
            kept[place.of("number")] = np.array([int.from_bytes(values.tobytes())], object)
        elif place.aspect != "byte" and len(values) > 1:
            kept[place.of("total")] = np.array([sum(values.tolist())], object)
    return kept


class Columns:
    """`values` has a row of Python integers for each of `columns`, and `words` their lowest 64 bits."""

    def __init__(self, columns: list[Column], values: np.ndarray) -> None:
        self.columns, self.values = columns, values
        self.words = np.array([row & (1 << 64) - 1 for row in values], np.uint64).reshape(values.shape)
        by_place = defaultdict(list)
        for i, column in enumerate(columns):
            by_place[column.place].append(i)
        self._series: list[list[int]] = list(by_place.values())

    @classmethod
    def of(cls, runs: Sequence[Series]) -> "Columns":
        """Keep the numbers that vary and that every run has. Messages come first, in their order."""
        columns, blocks = [], [np.zeros((0, len(runs)), object)]
        for place in sorted(
            runs[0], key=lambda place: (place.message == OPENED, place.aspect not in ASPECTS)
        ):
            if length := min(len(run.get(place, ())) for run in runs):
                block = np.array([run[place][:length] for run in runs]).T
                varying = np.flatnonzero((block != block[:, :1]).any(axis=1)).tolist()
                columns += [_column(place, index) for index in varying]
                blocks.append(block[varying].astype(object))
        return cls(columns, np.concatenate(blocks))

    def with_products(self, width: int) -> "Columns":
        """Return each series's first numbers and the product of every two, in at most `width` columns."""
        count = (math.isqrt(8 * width + 9) - 3) // 2
        whole = [i for i in self._series if self.columns[i[0]].place.aspect not in ("byte", "total")]
        chosen = _interleaved(whole, count)
        pairs = list(combinations_with_replacement(chosen, 2))
        names = [f"{self.columns[i].name} times {self.columns[j].name}" for i, j in pairs]
        products = [
            Column(self.columns[j].place, None, name) for (_, j), name in zip(pairs, names, strict=True)
        ]
        rows = [*(self.values[i] * self.values[j] for i, j in pairs), *self.values[chosen]]
        values = np.array(rows, object).reshape(len(rows), self.values.shape[1])
        return Columns([*products, *(self.columns[i] for i in chosen)], values)

    def ends(self, width: int) -> list[list[int]]:
        """Return all the columns if they fit in `width`, or else the series' starts and their ends."""
        if len(self.columns) <= width:
            return [list(range(len(self.columns)))]
        series = sorted(self._series, key=len)
        return [_interleaved(series, width), _interleaved([indices[::-1] for indices in series], width)]

    def aligned(self) -> list[list[int]]:
        """Return windows that take the same few entries of every long series, as shares of a vector lie."""
        long = [indices for indices in self._series if len(indices) > SHORT]
        short = _interleaved([indices for indices in self._series if len(indices) <= SHORT], SHORT)
        if not long:
            return []
        if any(self.columns[indices[0]].place.aspect == "byte" for indices in long):
            step = WORD_BYTES if len(long) <= 4 else WORD_BYTES // 2
        else:
            step = max(1, WORD_BYTES // len(long))
        windows: dict[int, list[int]] = defaultdict(list)
        for indices in long:
            for i in indices:
                windows[(self.columns[i].entry or 0) // step].append(i)
        return [sorted(window + short) for window in list(windows.values())[: 4 * MOST_SETS]]

    def lookalikes(self, sides: Sequence[np.ndarray]) -> list[list[int]]:
        """Return pairs, however far apart, that move together and seem to tell the secrets apart.

        `sides` holds the runs of each secret. A byte comes with its neighbours, which may be one number.
        """
        pairs: dict[tuple[int, int], None] = {}
        for runs in sides:
            for signatures in _signatures(self.words[:, runs]):
                groups = defaultdict(list)
                for i, signature in enumerate(signatures):
                    groups[signature.tobytes()].append(i)
                for group in (group for group in groups.values() if len(group) > 1):
                    pairs |= dict.fromkeys([*combinations(group[:4], 2), *((group[0], i) for i in group[4:])])
        telling = (pair for pair in pairs if self._may_tell(pair, sides))
        return [self._with_neighbours(pair) for pair, _ in zip(telling, range(MOST_SETS), strict=False)]

    def _may_tell(self, pair: tuple[int, int], sides: Sequence[np.ndarray]) -> bool:
        """Say whether the sum, difference or XOR is nearly constant, at other values for each secret."""
        a, b = self.words[list(pair)]
        for combined in a + b, a - b, a ^ b:
            first, second = (set(combined[runs].tolist()) for runs in sides)
            if min(len(first), len(second)) <= 3 and not (first <= second or second <= first):
                return True
        return False

    def _with_neighbours(self, pair: tuple[int, int]) -> list[int]:
        chosen = set(pair)
        for i in pair:
            if (place := self.columns[i].place).aspect == "byte":
                near = range(max(0, i - SHORT + 1), min(len(self.columns), i + SHORT))
                chosen.update(j for j in near if self.columns[j].place == place)
        return sorted(chosen)


def _column(place: Place, index: int) -> Column:
    if place.aspect in ASPECTS:
        return Column(place, index, f"{place.aspect} {index} of {place.title}")
    return Column(place, None, f"the {place.aspect} in {place.title}")


def _interleaved(series: Sequence[list[int]], count: int) -> list[int]:
    """Take the first of each series, then the second of each, and so on up to `count`."""
    taken = (i for layer in zip_longest(*series) for i in layer if i is not None)
    return sorted(i for i, _ in zip(taken, range(count), strict=False))


def _signatures(words: np.ndarray) -> Iterator[np.ndarray]:
    """Yield arrays whose rows are equal for two numbers under one mask.

    Their lowest bits flip together under XOR and modulo 2^k. Under any modulus they take steps of the same
    size, except where one of them wraps, so several stretches of runs are tried.
    """
    yield np.packbits((words[:, 1:] ^ words[:, :-1]) & np.uint64(1) > 0, axis=1)
    steps = np.abs(np.diff(words, axis=1).view(np.int64))
    for length in 2, 5:
        for start in range(0, min(8 * length, steps.shape[1] - length), length):
            yield steps[:, start : start + length]

"""Lays out each number that a party saw as a column over the runs, and picks sets of them to solve for.

A view may have thousands of numbers, and a relation can be solved for among only a few hundred. So the sets
are those in which a relation is likely: the ends of the fields, the same entries of each field, and pairs
that seem to share a mask.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement, islice, zip_longest
from typing import NamedTuple

import numpy as np

from ...observations import OPENED, Place, Series

ASPECTS = ("value", "byte", "plaintext")
MOST_COLUMNS = 1 << 13
MOST_SETS = 256
LONGEST_NUMBER = 512
"""A field of up to this many bytes is also read as one big-endian number."""
SHORT_SERIES = 8
"""A series of up to this many numbers is always kept whole."""
WINDOW = 16
"""An aligned set takes about this many numbers, or this many bytes of each series."""
NEIGHBOURS = 7
"""So many bytes on each side of a byte may be part of the same 64-bit number."""


class Column(NamedTuple):
    """One number of the view. `entry` is its index in its series, or None if it sums up the series."""

    place: Place
    entry: int | None
    name: str


def numbers_of(run: Series) -> Series:
    """Keep the series that may be related, each cut to an equal share of `MOST_COLUMNS`, and their totals."""
    series = {place: values for place, values in run.items() if place.aspect in ASPECTS and len(values)}
    long_series = [values for values in series.values() if len(values) > SHORT_SERIES]
    share = max(SHORT_SERIES, MOST_COLUMNS // max(1, len(long_series)))
    kept = {place: values[:share] for place, values in series.items()}
    for place, values in series.items():
        if place.aspect == "byte" and 1 < len(values) <= LONGEST_NUMBER:
            kept[place.with_aspect("number")] = np.array([int.from_bytes(values.tobytes())], object)
        elif place.aspect != "byte" and len(values) > 1:
            kept[place.with_aspect("total")] = np.array([sum(values.tolist())], object)
    return kept


class Columns:
    """Holds some numbers of the view, in every run. A set of them is a list of indices into `columns`.

    `values[i, run]` is the number `columns[i]` as a Python integer, and `words[i, run]` its lowest 64 bits.
    """

    def __init__(self, columns: list[Column], values: np.ndarray) -> None:
        self.columns, self.values = columns, values
        self.words = np.array([row & (2**64 - 1) for row in values], np.uint64).reshape(values.shape)
        self._series: dict[Place, list[int]] = defaultdict(list)
        for index, column in enumerate(columns):
            self._series[column.place].append(index)

    def __len__(self) -> int:
        return len(self.columns)

    @classmethod
    def from_runs(cls, runs: Sequence[Series]) -> "Columns":
        """Keep the numbers that vary and that every run has. Messages come first, in their order."""
        columns, blocks = [], [np.zeros((0, len(runs)), object)]
        places = sorted(runs[0], key=lambda place: (place.message == OPENED, place.aspect not in ASPECTS))
        for place in places:
            length = min(len(run.get(place, ())) for run in runs)
            if length > 0:
                block = np.array([run[place][:length] for run in runs]).T
                varying = np.flatnonzero((block != block[:, :1]).any(axis=1)).tolist()
                columns += [_column(place, index) for index in varying]
                blocks.append(block[varying].astype(object))
        return cls(columns, np.concatenate(blocks))

    def with_products(self, width: int) -> "Columns":
        """Return each series's first numbers and the product of every two, in at most `width` columns."""
        # n numbers and their products take n + n(n + 1)/2 columns. This solves for n.
        count = (math.isqrt(8 * width + 9) - 3) // 2
        series = [indices for place, indices in self._series.items() if place.aspect not in ("byte", "total")]
        chosen = _interleaved(series, count)
        columns, rows = [], []
        for i, j in combinations_with_replacement(chosen, 2):
            first, second = self.columns[i], self.columns[j]
            columns.append(Column(second.place, None, f"{first.name} times {second.name}"))
            rows.append(self.values[i] * self.values[j])
        columns += [self.columns[i] for i in chosen]
        rows += list(self.values[chosen])
        return Columns(columns, np.array(rows, object).reshape(len(rows), self.values.shape[1]))

    def end_sets(self, width: int) -> list[list[int]]:
        """Return all the columns as one set if they fit in `width`, or else the series' starts and ends."""
        if len(self) <= width:
            return [list(range(len(self)))]
        series = sorted(self._series.values(), key=len)
        return [_interleaved(series, width), _interleaved([indices[::-1] for indices in series], width)]

    def aligned_sets(self) -> list[list[int]]:
        """Return sets that take the same few entries of every long series, as the shares of a vector lie."""
        long = {place: indices for place, indices in self._series.items() if len(indices) > SHORT_SERIES}
        if not long:
            return []
        if any(place.aspect == "byte" for place in long):
            entries_per_set = WINDOW if len(long) <= 4 else WINDOW // 2
        else:
            entries_per_set = max(1, WINDOW // len(long))
        windows: dict[int, list[int]] = defaultdict(list)
        for indices in long.values():
            for index in indices:
                entry = self.columns[index].entry or 0
                windows[entry // entries_per_set].append(index)
        short = [indices for place, indices in self._series.items() if place not in long]
        in_every_set = _interleaved(short, SHORT_SERIES)
        return [sorted(window + in_every_set) for window in islice(windows.values(), 4 * MOST_SETS)]

    def same_mask_sets(self, runs_by_secret: Sequence[np.ndarray]) -> list[list[int]]:
        """Return pairs, however far apart, that move together and seem to tell the secrets apart.

        A byte comes with its neighbours, which may be part of the same number.
        """
        pairs = dict.fromkeys(
            pair for runs in runs_by_secret for pair in _moving_together(self.words[:, runs])
        )
        telling = (pair for pair in pairs if self._may_tell(pair, runs_by_secret))
        return [self._with_neighbours(pair) for pair in islice(telling, MOST_SETS)]

    def _may_tell(self, pair: tuple[int, int], runs_by_secret: Sequence[np.ndarray]) -> bool:
        """Say whether the sum, difference or XOR is nearly constant, at other values for each secret."""
        a, b = self.words[list(pair)]
        for combined in a + b, a - b, a ^ b:
            first, second = (set(combined[runs].tolist()) for runs in runs_by_secret)
            # Wrapping round a modulus gives a constant up to three different values here.
            nearly_constant = min(len(first), len(second)) <= 3
            if nearly_constant and not (first <= second or second <= first):
                return True
        return False

    def _with_neighbours(self, pair: tuple[int, int]) -> list[int]:
        chosen = set(pair)
        for index in pair:
            place = self.columns[index].place
            if place.aspect == "byte":
                near = range(max(0, index - NEIGHBOURS), min(len(self), index + NEIGHBOURS + 1))
                chosen.update(other for other in near if self.columns[other].place == place)
        return sorted(chosen)


def _column(place: Place, index: int) -> Column:
    if place.aspect in ASPECTS:
        return Column(place, index, f"{place.aspect} {index} of {place.title}")
    return Column(place, None, f"the {place.aspect} in {place.title}")


def _interleaved(series: Sequence[list[int]], count: int) -> list[int]:
    """Take the first of each series, then the second of each, and so on up to `count`."""
    taken = (index for layer in zip_longest(*series) for index in layer if index is not None)
    return sorted(islice(taken, count))


def _moving_together(words: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield pairs of rows that have a signature in common."""
    for signatures in _signatures(words):
        groups = defaultdict(list)
        for index, signature in enumerate(signatures):
            groups[signature.tobytes()].append(index)
        for group in groups.values():
            if len(group) > 1:
                # All the pairs of a large group would be too many, so the rest are paired with the first.
                yield from combinations(group[:4], 2)
                yield from ((group[0], other) for other in group[4:])


def _signatures(words: np.ndarray) -> Iterator[np.ndarray]:
    """Yield arrays whose rows are equal for two numbers under one mask.

    Their lowest bits flip together under XOR and modulo 2^k. Under any modulus they take steps of the same
    size, except where one of them wraps, so several stretches of runs are tried.
    """
    lowest_bits = words & np.uint64(1)
    yield np.packbits(lowest_bits[:, 1:] != lowest_bits[:, :-1], axis=1)
    steps = np.abs(np.diff(words, axis=1).view(np.int64))
    for length in 2, 5:
        starts = range(0, steps.shape[1] - length, length)
        for start in starts[:8]:
            yield steps[:, start : start + length]

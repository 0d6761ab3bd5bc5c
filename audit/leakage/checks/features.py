"""Computes the numbers that are tested: for each run, many cheap functions of each series."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ....arithmetic import ceil_div
from ..observations import Series

MOST_BYTES, MOST_NUMBERS = 1 << 13, 1 << 10
"""Of a longer series, this many evenly spaced items are kept: fewer past `FULL_RUNS`, to bound the memory."""
FULL_RUNS = 1 << 10
MOST_BITS = 1 << 14
FLOAT_BITS = 256


class Feature(NamedTuple):
    """A function of a series, with a row of `values` for each run.

    `name` is a format string. It takes a column's title or, without `titles`, its index on each other axis.
    """

    name: str
    values: np.ndarray
    titles: Sequence[str] = ()

    def column(self, index: int) -> "Feature":
        """Return one column, under its own name."""
        if self.values.ndim == 1:
            return self
        position = [self.titles[index]] if self.titles else np.unravel_index(index, self.values.shape[1:])
        columns = self.values.reshape(len(self.values), -1)
        return Feature(self.name.format(*position), columns[:, index])


def trimmed(series: Series, runs: int) -> Series:
    """Return the part of one run that is tested, in an audit of this many runs."""
    kept = {}
    for place, values in series.items():
        if place.aspect.endswith("nonce"):
            values = low_bytes(values)  # a nonce's last byte shows any dependence
        kept[place] = _evenly_spaced(values, most_items(values) * FULL_RUNS // max(runs, FULL_RUNS))
    return kept


def most_items(values: np.ndarray) -> int:
    """Return how many items of such a series are tested."""
    return MOST_NUMBERS if values.dtype == object else MOST_BYTES


def padded_matrix(rows: Sequence[np.ndarray | None]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows, filled out with zeros, and their lengths."""
    lengths = np.array([0 if row is None else len(row) for row in rows])
    wide = any(row is not None and row.dtype == object for row in rows)
    filled = np.zeros((len(rows), max(1, lengths.max())), object if wide else np.uint8)
    for target, row in zip(filled, rows, strict=True):
        if row is not None:
            target[: len(row)] = row
    if wide and filled.min() >= 0 and filled.max() < 256:
        filled = filled.astype(np.uint8)
    return filled, lengths


def value_features(x: np.ndarray, noun: str) -> Iterator[Feature]:
    """Yield features of a series, the plainest first. Pooled ones add up what is too weak in one item."""
    few = x[:, :MOST_NUMBERS]
    numbers = floats(few)
    yield Feature(f"{noun} {{}}", numbers)
    bits = _bits(x)
    if bits.shape[2] > 1:
        yield Feature(f"bit {{1}} of {noun} {{0}}", bits)
    if x.shape[1] == 1:
        return
    means = numbers.mean(axis=1) if x.dtype == object else x.mean(axis=1)
    yield Feature(f"the mean {noun}", means)
    yield Feature(f"the least {noun}", numbers.min(axis=1))
    yield Feature(f"the greatest {noun}", numbers.max(axis=1))
    yield Feature(f"the step from {noun} {{}} to the next", floats(np.diff(few, axis=1)))
    yield Feature(f"how many of the {noun}s equal the next", (x[:, 1:] == x[:, :-1]).sum(axis=1))
    yield Feature(f"how many of the {noun}s have bit {{}} set", bits.sum(axis=1, dtype=np.int32))
    counts = np.array([np.bincount(row, minlength=256) for row in low_bytes(x)])
    modulo = " mod 256" if x.dtype == object else ""
    yield Feature(f"how many of the {noun}s are {{}}{modulo}", counts)
    yield Feature(f"the number of different {noun}s{modulo}", (counts > 0).sum(axis=1))


def agreement_features(x: np.ndarray, y: np.ndarray, noun: str, where: str) -> Iterator[Feature]:
    """Yield features that say where the series of two runs agree."""
    same = x == y
    yield Feature(f"whether {noun} {{}} is the same {where}", same)
    if x.shape[1] > 1:
        yield Feature(f"how many of the {noun}s are the same {where}", same.sum(axis=1))


def floats(x: np.ndarray) -> np.ndarray:
    """Convert to floats. Huge numbers are shifted down together, so that their squares stay finite."""
    if x.dtype == object and (excess := _width(x) - FLOAT_BITS) > 0:
        x = x >> excess
    return x.astype(float)


def low_bytes(x: np.ndarray) -> np.ndarray:
    """Return each number modulo 256."""
    return (x & 255).astype(np.uint8, copy=False)


def _bits(x: np.ndarray) -> np.ndarray:
    """Return the bits of each number along a new last axis, the lowest first."""
    width = max(1, _width(x))
    if x.dtype == object:
        x = x[:, : max(1, MOST_BITS // width)]
        size = ceil_div(width, 8)
        unsigned = x % (1 << (8 * size))
        data = b"".join([number.to_bytes(size, "little") for number in unsigned.flat])
        x = np.frombuffer(data, np.uint8).reshape(*x.shape, size)
    bits = np.unpackbits(x, bitorder="little").reshape(*x.shape[:2], -1)
    return bits[..., :width].view(bool)


def _width(x: np.ndarray) -> int:
    """Return enough bits to hold any of the numbers, with a sign bit for those that are negative."""
    return max(int(x.max()), -2 * int(x.min())).bit_length()


def _evenly_spaced(values: np.ndarray, most: int) -> np.ndarray:
    return values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).astype(int)]

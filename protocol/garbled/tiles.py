"""Cuts the wires of a Gilboa product into blocks that fit the cache, and orders the axes of their arrays.

This is tuning. Wires have the axes (places, vectors, columns), and each has a value for every row of the
weights. numpy is fast only along a long last axis, so the axes go in the order that puts a long one last.
"""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from ...arithmetic import ceil_div
from ..core.session import batches
from ..crypto.labels import LABEL

PLACES, VECTORS, COLUMNS, ROWS = range(4)

BLOCKS_IN_CACHE = 1 << 13
MANY_ROWS = 24
"""From this many on, the rows make a long enough last axis."""


class Tile:
    """A block of wires, with its axes ordered from the shortest to the longest."""

    def __init__(self, places: slice, vectors: slice, columns: slice) -> None:
        self.places, self.vectors, self.columns = places, vectors, columns
        lengths = [part.stop - part.start for part in (places, vectors, columns)]
        self.axes = sorted((PLACES, VECTORS, COLUMNS), key=lambda axis: lengths[axis])
        self.shape = [lengths[axis] for axis in self.axes]
        self.wires = math.prod(lengths)

    def copy_labels(self, labels: np.ndarray, out: np.ndarray) -> None:
        """Copy the labels of the tile's wires into a flat array of words."""
        own = labels[self.places, self.vectors, self.columns]
        out.view(LABEL).reshape(self.shape)[:] = own.transpose(self.axes)


class TileLayout:
    """Arranges arrays so that they broadcast together over a tile's wires and one matrix's rows."""

    def __init__(self, tile: Tile, rows: int) -> None:
        self.tile = tile
        self._rows_last = rows >= MANY_ROWS
        self._axes = [*tile.axes, ROWS] if self._rows_last else [ROWS, *tile.axes]

    def by_wire(self, values: np.ndarray) -> np.ndarray:
        """Arrange an array of shape (wires, rows) or (wires, 1), with the wires as `copy_labels` has them."""
        values = values.reshape(*self.tile.shape, -1)
        return values if self._rows_last else values.transpose(3, 0, 1, 2)

    def by_place(self, values: np.ndarray) -> np.ndarray:
        """Arrange the tile's part of an array that has a value for each place."""
        return values[self.tile.places, None, None, None].transpose(self._axes)

    def by_column(self, matrix: np.ndarray) -> np.ndarray:
        """Arrange the tile's part of a matrix of shape (rows, columns) or (vectors, rows, columns)."""
        by_vector = matrix[self.tile.vectors] if matrix.ndim == 3 else matrix[None]
        return by_vector[..., self.tile.columns].swapaxes(1, 2)[None].transpose(self._axes)

    def sum_over_places(self, values: np.ndarray) -> np.ndarray:
        """Add up the places of an arranged array, which stays arranged."""
        return np.add.reduce(values, self._axes.index(PLACES), values.dtype, keepdims=True)

    def sum_by_vector(self, values: np.ndarray) -> np.ndarray:
        """Add up the places and columns of an arranged array, which leaves (vectors, rows)."""
        sums = np.add.reduce(values, (self._axes.index(PLACES), self._axes.index(COLUMNS)), values.dtype)
        return sums if self._rows_last else sums.T


def tiles(shape: tuple[int, ...], blocks: int) -> Iterator[Tile]:
    """Cover wires of this shape, each hashed to so many blocks. A tile takes columns first, then places."""
    room, cuts = max(1, BLOCKS_IN_CACHE // blocks), {}
    for axis in (COLUMNS, PLACES, VECTORS):
        pieces = ceil_div(shape[axis], room)
        length = ceil_div(shape[axis], pieces)
        cuts[axis] = batches(shape[axis], length)
        room = max(1, room // length)
    for vectors, columns, places in product(cuts[VECTORS], cuts[COLUMNS], cuts[PLACES]):
        yield Tile(places, vectors, columns)

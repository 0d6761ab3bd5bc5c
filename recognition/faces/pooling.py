"""Local histograms over two grids (Sariyanidi et al., section 2.3).

The outer grid has M×M cells. The inner one has (M − 1)², offset by half a cell, and stresses the
codes that the outer cells' Gaussian windows play down.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np


def cell_count(grid: int) -> int:
    """Count the cells of both grids."""
    return grid**2 + (grid - 1) ** 2


def pool(
    codes: np.ndarray, bins: int, grid: int, weights: np.ndarray | None = None, sigma: float = 8
) -> np.ndarray:
    """Return a row for each cell, outer cells first: the histogram of its codes, scaled to unit length."""
    histograms = []
    for region, cells, count, window in _grids(*codes.shape, grid, sigma):
        votes = window if weights is None else window * weights[region]
        slots = cells * bins + codes[region]
        counts = np.bincount(slots.ravel(), votes.ravel(), minlength=count * bins)
        histograms.append(counts.reshape(-1, bins))
    return unit_rows(np.concatenate(histograms))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Scale each row to unit length. A row of zeros stays as it is."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30)


@lru_cache(16)
def gaussian_windows(length: int, grid: int, reach: float) -> np.ndarray:
    """Return a row for each of `grid` cells along an axis: its weights on the `length` places there.

    A window's standard deviation is 0.45 cells, and it is cut off at `reach` deviations.
    """
    places_in_cells = (np.arange(length) + 0.5) * grid / length
    deviations = (places_in_cells - np.arange(grid)[:, None] - 0.5) / 0.45
    return np.where(abs(deviations) < reach, np.exp(-0.5 * deviations**2), 0).astype(np.float32)


class _Grid(NamedTuple):
    region: tuple[slice, slice]
    cells: np.ndarray  # the cell of each code in the region
    cell_count: int
    window: np.ndarray  # the weight of each code in the region


@lru_cache(16)
def _grids(height: int, width: int, grid: int, sigma: float) -> list[_Grid]:
    """Return the outer grid, and the inner one if there is room for it."""
    grids = []
    for count in [grid, grid - 1] if grid > 1 else [grid]:
        rows, row_cells, row_window = _axis(height // grid, count, sigma, inner=count < grid)
        columns, column_cells, column_window = _axis(width // grid, count, sigma, inner=count < grid)
        cells = row_cells[:, None] * count + column_cells
        grids.append(_Grid((rows, columns), cells, count**2, np.outer(row_window, column_window)))
    return grids


def _axis(cell: int, count: int, sigma: float, *, inner: bool) -> tuple[slice, np.ndarray, np.ndarray]:
    """Return the span of `count` cells of length `cell`, and the cell and the weight of each place in it."""
    start = cell // 2 if inner else 0
    window = np.exp(-0.5 * ((np.arange(cell) - (cell - 1) / 2) / sigma) ** 2)
    return slice(start, start + cell * count), np.arange(count).repeat(cell), np.tile(window, count)

"""Local histograms over two grids (Sariyanidi et al., section 2.3).

The outer grid has M×M cells. The inner one has (M − 1)², offset by half a cell, and stresses the
codes that the outer cells' Gaussian windows play down.
"""

from functools import lru_cache

import numpy as np


def cell_count(grid: int) -> int:
    """Count the cells of both grids."""
    return grid**2 + (grid - 1) ** 2


def pool(
    codes: np.ndarray, bins: int, grid: int, weights: np.ndarray | None = None, sigma: float = 8
) -> np.ndarray:
    """Return a row for each cell, outer cells first: the histogram of its codes, scaled to unit length."""
    histograms = []
    for region, cells, window in _grids(*codes.shape, grid, sigma):
        votes = window if weights is None else window * weights[region]
        counts = np.bincount(
            (cells * bins + codes[region]).ravel(), votes.ravel(), (cells[-1, -1] + 1) * bins
        )
        histograms.append(counts.reshape(-1, bins))
    return unit_rows(np.concatenate(histograms))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Scale each row to unit length. A row of zeros stays as it is."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30)


@lru_cache(16)
def _grids(
    height: int, width: int, grid: int, sigma: float
) -> list[tuple[tuple[slice, slice], np.ndarray, np.ndarray]]:
    """Return, for each grid, the region that it covers, and the cell and weight of each code there."""
    grids = []
    for count in range(grid, max(grid - 2, 0), -1):
        rows, row_cells, row_window = _axis(height // grid, count, sigma, inner=count < grid)
        columns, column_cells, column_window = _axis(width // grid, count, sigma, inner=count < grid)
        cells = row_cells[:, None] * count + column_cells
        grids.append(((rows, columns), cells, np.outer(row_window, column_window)))
    return grids


def _axis(cell: int, count: int, sigma: float, *, inner: bool) -> tuple[slice, np.ndarray, np.ndarray]:
    start = cell // 2 if inner else 0
    window = np.exp(-0.5 * ((np.arange(cell) - (cell - 1) / 2) / sigma) ** 2)
    return slice(start, start + cell * count), np.arange(count).repeat(cell), np.tile(window, count)

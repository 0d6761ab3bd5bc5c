"""The principal directions of some rows, from which both PCA and FLDA start."""

from dataclasses import dataclass

import numpy as np

from ....errors import UsageError

BLOCK = 1024
"""Rows are small integers, and are turned into floating point this many at a time, to save memory."""
USUAL_COMPONENTS = 50
LARGE_MATRIX = 4000


@dataclass(frozen=True, repr=False)
class Reduction:
    """A projection onto some `directions`, which are rows of unit length.

    `held_out` estimates how each training row would project if it had been left out of the fit.
    """

    directions: np.ndarray
    held_out: np.ndarray
    shrinkage: float = 0


class Spectrum:
    """The singular value decomposition of the centred rows, U·diag(√eigenvalues)·Vᵀ, strongest first.

    V can be as large as the rows in floating point, so only U is kept.
    """

    def __init__(self, rows: np.ndarray) -> None:
        self.rows, self.mean = rows, rows.mean(axis=0, dtype=float)
        eigenvalues, eigenvectors = _eigendecomposition(_smaller_gram_matrix(rows, self.mean))
        rank = np.count_nonzero(eigenvalues > max(eigenvalues[-1], 1e-200) * 1e-11)
        if not rank:
            raise UsageError("the training examples are all the same")
        eigenvalues, eigenvectors = eigenvalues[-rank:], eigenvectors[:, -rank:]
        count, width = rows.shape
        if count > width:  # these are V's columns, and U's follow from them
            eigenvectors = project(rows, eigenvectors.T, self.mean)
            eigenvectors /= np.sqrt(eigenvalues)
        self.eigenvalues = eigenvalues[::-1]
        self.u = np.ascontiguousarray(eigenvectors[:, ::-1])

    def reduction(self, coefficients: np.ndarray, held_out: np.ndarray, shrinkage: float = 0) -> Reduction:
        """Return the reduction along the columns of V·coefficients, each scaled to unit length."""
        # Each direction is a weighted sum of the centred rows.
        row_weights = (self.u @ (coefficients / np.sqrt(self.eigenvalues)[:, None])).T
        directions = project(self.rows.T, row_weights).T - np.outer(row_weights.sum(axis=1), self.mean)
        # An eigenvector's sign is arbitrary, so each direction's largest entry is made positive.
        largest = directions[np.arange(len(directions)), abs(directions).argmax(axis=1)]
        lengths = np.linalg.norm(directions, axis=1) * np.sign(largest)
        return Reduction(directions / lengths[:, None], held_out / lengths, shrinkage)


def pca(spectrum: Spectrum, components: int | None = None) -> Reduction:
    """Return the strongest principal directions, 50 by default."""
    rank = len(spectrum.eigenvalues)
    check_components(components, rank, "PCA")
    count = components or min(USUAL_COMPONENTS, rank)
    projections = spectrum.u[:, :count] * np.sqrt(spectrum.eigenvalues[:count])
    return spectrum.reduction(np.eye(rank, count), projections)


def check_components(components: int | None, rank: int, method: str) -> None:
    """Refuse a request for more directions than a method has found."""
    if components and components > rank:
        raise UsageError(f"{method} gives at most {rank} components here, not {components}")


def project(rows: np.ndarray, directions: np.ndarray, mean: np.ndarray | float = 0) -> np.ndarray:
    """Return (rows − mean)·directionsᵀ, with only a block of the rows in floating point at a time."""
    projected = np.empty((len(rows), len(directions)))
    for start in range(0, len(rows), BLOCK):
        block = slice(start, start + BLOCK)
        projected[block] = np.subtract(rows[block], mean, dtype=float) @ directions.T
    return projected


def _smaller_gram_matrix(rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return X·Xᵀ or Xᵀ·X for the centred rows X, whichever is smaller."""
    count, width = rows.shape
    side = min(count, width)
    gram = np.zeros((side, side))
    for start in range(0, max(count, width), 2 * BLOCK):
        part = slice(start, start + 2 * BLOCK)
        block = rows[:, part] - mean[part] if count <= width else (rows[part] - mean).T
        gram += block @ block.T
    return gram


def _eigendecomposition(symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues in rising order, and their vectors. The matrix may be overwritten."""
    # numpy's routine is the faster, and scipy's needs less than half the memory.
    if len(symmetric) < LARGE_MATRIX:
        return np.linalg.eigh(symmetric)
    from scipy.linalg import eigh

    return eigh(symmetric.T, overwrite_a=True, driver="evr")

"""What is measured on a face. The settings travel in the model's card, so each is bounded."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from ...arithmetic import ceil_div
from ...errors import UsageError
from ...protocol.plan.node import Public
from .alignment import EYES
from .pooling import cell_count, gaussian_windows, pool, unit_rows
from .zernike import local_moment_count, local_responses

Grid = Annotated[int, Meta(ge=1, le=32)]
Block = Annotated[int, Meta(ge=2, le=31)]
Order = Annotated[int, Meta(ge=1, le=4)]
Bins = Annotated[int, Meta(ge=2, le=64)]
Size = tuple[int, int]
LBP_BINS = 59


class Feature(Public, frozen=True):
    """A way to describe an aligned face, or the frames of a window together, by values from 0 to 1."""

    def length(self, size: Size) -> int:
        """Return the number of values for a face of this size."""
        raise NotImplementedError

    def measure(self, face: np.ndarray) -> np.ndarray:
        """Return one face's measurements, which are averaged over the frames of a window."""
        raise NotImplementedError

    def combine(self, mean: np.ndarray) -> np.ndarray:
        """Return a window's values, given the mean of its frames' measurements."""
        raise NotImplementedError

    def describe(self, faces: Iterable[np.ndarray]) -> np.ndarray:
        """Return the values of one face, or of the frames of a window together."""
        return self.combine(_mean(map(self.measure, faces)))


class Pixels(Feature, frozen=True, tag="pixels"):
    """The grey values themselves."""

    def length(self, size: Size) -> int:
        return size[0] * size[1]

    def measure(self, face: np.ndarray) -> np.ndarray:
        return face / 255

    def combine(self, mean: np.ndarray) -> np.ndarray:
        return mean.ravel()


class Histograms(Feature, frozen=True):
    """Rows of unit length, which a window of frames adds up and scales to unit length again."""

    grid: Grid

    def combine(self, mean: np.ndarray) -> np.ndarray:
        return unit_rows(mean).ravel()

    def _check_grid(self, size: Size, codes: int) -> None:
        """Refuse a grid with more cells a side than a face of this size has `codes`."""
        if codes < self.grid:
            raise UsageError(
                f"a grid of {self.grid} is finer than a {size[0]}x{size[1]} image allows "
                f"({max(codes, 0)} codes a side); lower --grid or --block, or raise --size"
            )


class Qlzm(Histograms, frozen=True, tag="qlzm"):
    """H-QLZM, or H-NO-QLZM without `overlap`: histograms of the signs of local Zernike moments."""

    block: Block
    order: Order = 2
    overlap: bool = True

    def length(self, size: Size) -> int:
        self._check_grid(size, min(size) - self.block if self.overlap else min(size) // self.block)
        return cell_count(self.grid) * 4 ** local_moment_count(self.order)

    def measure(self, face: np.ndarray) -> np.ndarray:
        codes = qlzm_codes(face, self.block, self.order, overlap=self.overlap)
        return pool(codes, 4 ** local_moment_count(self.order), self.grid)


class Pmh(Histograms, frozen=True, tag="pmh"):
    """PMH-LZM: for each local moment, histograms of its phase weighted by its magnitude."""

    block: Block
    order: Order = 2
    bins: Bins = 18

    def length(self, size: Size) -> int:
        self._check_grid(size, min(size) - self.block)
        return local_moment_count(self.order) * cell_count(self.grid) * self.bins

    def measure(self, face: np.ndarray) -> np.ndarray:
        moments = _polar(local_responses(face, self.order, self.block).astype(float), self.bins)
        return np.concatenate(
            [pool(phase.astype(int), self.bins, self.grid, magnitude) for phase, magnitude in moments]
        )


class Lbp(Histograms, frozen=True, tag="lbp"):
    """The paper's baseline: 59-bin uniform local binary patterns in disjoint cells."""

    def length(self, size: Size) -> int:
        self._check_grid(size, min(size))
        return self.grid**2 * LBP_BINS

    def measure(self, face: np.ndarray) -> np.ndarray:
        from skimage.feature import local_binary_pattern

        codes = local_binary_pattern(face.copy(), 8, 1, "nri_uniform").astype(int)
        return pool(codes, LBP_BINS, self.grid, sigma=np.inf)[: self.grid**2]  # the outer grid alone


class SoftPmh(Histograms, frozen=True, tag="soft-pmh"):
    """PMH-LZM made smooth: a fine gradient and both order-2 moments of a coarser block.

    Votes are shared between neighbouring bins and cells, so a small misalignment changes little. Cells
    keep their contrast relative to each other, under a cube root. An expression is the same in a mirror,
    so each cell is added to its twin and half the grid is kept: for a linear classifier that equals
    training on mirrored copies, and it halves the client's input.
    """

    block: Block
    bins: Bins = 16

    def length(self, size: Size) -> int:
        self._check_grid(size, min(size) - max(self.block, 3))
        return 3 * self.grid * ceil_div(self.grid, 2) * self.bins

    def combine(self, mean: np.ndarray) -> np.ndarray:
        values = super().combine(mean)
        # The three rows have unit length, which fixes the values' RMS. Few pass 2.25 times that.
        return np.minimum(values * np.sqrt(len(values) / 3) / 2.25, 1)

    def measure(self, face: np.ndarray) -> np.ndarray:
        return unit_rows(self._left_half(face) + self._left_half(face[:, ::-1]))

    def stretched(self, vectors: np.ndarray) -> np.ndarray:
        """Estimate the vectors of the same faces made longer below the eyes, and then of them shorter."""
        cells = vectors.reshape(len(vectors), 3, self.grid, -1).astype(np.float32)
        below_eyes = np.arange(self.grid)[:, None] + 0.5 - EYES[0, 1] * self.grid
        change = 0.12 * below_eyes.astype(np.float32) * np.gradient(cells, axis=2)
        return np.concatenate([cells - change, cells + change]).reshape(2 * len(vectors), -1)

    def _left_half(self, face: np.ndarray) -> np.ndarray:
        """Return a row of unit length for each of the three moments, over the left half of the grid."""
        height, width = face.shape
        rows = []
        for order, block in (1, 3), (2, self.block):
            down = gaussian_windows(height - block, self.grid, reach=3)
            across = gaussian_windows(width - block, self.grid, reach=3)[: ceil_div(self.grid, 2)]
            across = across[:, across.any(axis=0)]  # the columns that the left cells reach
            responses = local_responses(face[:, : across.shape[1] + block], order, block)
            for phase, magnitude in _polar(responses, self.bins):
                rows.append(np.cbrt(self._histograms(phase, magnitude, down, across)).ravel())
        return unit_rows(np.array(rows))

    def _histograms(
        self, phase: np.ndarray, magnitude: np.ndarray, down: np.ndarray, across: np.ndarray
    ) -> np.ndarray:
        """Return each cell's histogram. `down` and `across` are the cells' windows along the two axes."""
        # Each pixel shares its magnitude between two bins. A spare bin takes the votes that wrap round.
        slots = self.bins + 1
        lower_bin = np.floor(phase)
        upper_vote = (magnitude * (phase - lower_bin)).ravel()
        places = np.arange(0, phase.size * slots, slots) + lower_bin.astype(int).ravel()
        votes = np.zeros(phase.size * slots, np.float32)
        votes[places] = magnitude.ravel() - upper_vote
        votes[places + 1] = upper_vote

        by_row_of_cells = down @ votes.reshape(len(phase), -1)
        cells = across @ by_row_of_cells.reshape(self.grid, -1, slots)
        cells[..., 0] += cells[..., -1]
        return cells[..., :-1]


Features = Pixels | Qlzm | Pmh | Lbp | SoftPmh
FEATURES: dict[str, Features] = {
    "soft-pmh": SoftPmh(grid=12, block=7),
    "pixels": Pixels(),
    "qlzm": Qlzm(grid=7, block=7),
    "qlzm-no": Qlzm(grid=9, block=5, overlap=False),
    "pmh": Pmh(grid=5, block=5),
    "lbp": Lbp(grid=10),
}
"""The registry of features, with their default settings. `--features` takes its choices from it."""


def qlzm_codes(face: ArrayLike, block: int = 7, order: int = 2, *, overlap: bool = True) -> np.ndarray:
    """Return a code for each block of an 8-bit image. Bit i says that the block's response i is positive."""
    positive = local_responses(np.asarray(face), order, block, overlap=overlap) > 0
    bit_values = 1 << np.arange(positive.shape[1])
    return np.einsum("rbc,b->rc", positive, bit_values)


def _polar(responses: np.ndarray, bins: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each moment's phase, from 0 to just under `bins`, and its magnitude."""
    for part in range(0, responses.shape[1], 2):
        real, imaginary = responses[:, part], responses[:, part + 1]
        turns = np.arctan2(imaginary, real) / (2 * np.pi)
        turns -= np.floor(turns)
        yield np.minimum(turns * bins, bins - 1e-3), np.sqrt(real**2 + imaginary**2)


def _mean(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Return the mean of some arrays, holding only one of them at a time."""
    total, count = np.zeros(()), 0
    for array in arrays:
        total, count = total + array, count + 1
    return total / count

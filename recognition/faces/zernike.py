"""Zernike moments, global and local (Sariyanidi, Gunes, Gökmen and Cavallaro, BMVC 2013, section 2.1).

An N×N block is inscribed in the unit disk, so no pixel is dropped: with u = 2·column + 1 − N and v
likewise for rows, a pixel lies at (u + iv)/(N·√2).
"""

from functools import cache
from math import comb

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from ...errors import UsageError


def indices(order: int) -> list[tuple[int, int]]:
    """Return each (n, m) with 0 ≤ m ≤ n ≤ order and n − m even, by n and then m."""
    return [(n, m) for n in range(order + 1) for m in range(n % 2, n + 1, 2)]


def zernike_basis(n: int, m: int, side: int) -> np.ndarray:
    """Return the basis function V_nm = R_nm(ρ)·e^(imθ) on a square of pixels."""
    from scipy.special import eval_jacobi

    if abs(m) > n or (n - m) % 2:
        raise UsageError(f"a Zernike basis needs |m| ≤ n and n − m even, not n = {n} and m = {m}")
    point = _points(side) / (side * np.sqrt(2))
    # The factorial sum for R_nm cancels badly at high orders; its Jacobi form does not.
    radial = eval_jacobi((n - abs(m)) // 2, 0, abs(m), 2 * abs(point) ** 2 - 1)
    return radial * (point if m >= 0 else point.conj()) ** abs(m)


def zernike_moments(image: ArrayLike, order: int, block: int | None = None) -> np.ndarray:
    """Return the moments Z_nm of each disjoint block, by n and then m, in shape (rows, columns, moments).

    With no `block`, the image must be square and is the only block.
    """
    pixels = np.asarray(image, float)
    if block is None and pixels.shape[0] != pixels.shape[1]:
        raise UsageError("global moments need a square image")
    side = block or len(pixels)
    return tiles(pixels, side) @ _moment_matrix(order, side).T


def reconstruct(moments: np.ndarray, order: int, block: int) -> np.ndarray:
    """Return the image that has these `zernike_moments`. For global moments, `block` is the image's side.

    The paper's plain sum of moments times bases assumes that they are orthogonal. On a square inside
    the disk they are not, and it leaves a lattice of dots, so this solves for the sum with these moments.
    """
    matrix = _moment_matrix(order, block)
    parts = np.concatenate([np.real(matrix), np.imag(matrix)])
    inverse = np.linalg.pinv(parts @ parts.T, 1e-12, hermitian=True)
    blocks = np.concatenate([np.real(moments), np.imag(moments)], axis=2) @ inverse @ parts
    rows, columns = blocks.shape[:2]
    return blocks.reshape(rows, columns, block, block).swapaxes(1, 2).reshape(rows * block, -1)


def local_responses(image: np.ndarray, order: int, block: int, *, overlap: bool = True) -> np.ndarray:
    """Return the real and imaginary part of each moment with m > 0, up to a factor.

    The shape is (rows, parts, columns).

    Every sum is of integers that the floating-point type holds exactly. Rounding noise would flip
    the signs of responses that are exactly zero, differently on each machine.
    """
    filters = _integer_filters(order, block)
    pixels = image.astype(filters.dtype)
    if not overlap:
        return filters @ tiles(pixels, block).swapaxes(1, 2)
    columns = pixels.shape[1] - block
    # With a row's N shifts stacked, N successive stacks are the blocks of one row of the output.
    shifts = sliding_window_view(pixels[:-1, :-1], columns, axis=1).reshape(-1, columns)
    blocks = sliding_window_view(shifts, block**2, axis=0)[::block]  # rows, columns, pixels
    return filters @ blocks.swapaxes(1, 2)


def local_moment_count(order: int) -> int:
    """Count the moments with m > 0, which are the ones that local features use."""
    return len([m for _, m in indices(order) if m > 0])


def tiles(image: np.ndarray, side: int) -> np.ndarray:
    """Return the disjoint squares, flattened, in shape (rows, columns, side²). The remainder is unused."""
    squares = sliding_window_view(image, (side, side))[::side, ::side]
    return squares.reshape(len(squares), -1, side**2)


def _points(side: int) -> np.ndarray:
    """Return u + iv for each pixel of a block."""
    axis = 2 * np.arange(side) + 1 - side
    return axis[None, :] + 1j * axis[:, None]


def _moment_matrix(order: int, side: int) -> np.ndarray:
    """Return the paper's equation 3 as a matrix. A pixel's area is 2/N²."""
    rows = [(n + 1) * zernike_basis(n, m, side).conj().ravel() for n, m in indices(order)]
    return np.array(rows) * (2 / np.pi / side**2)


@cache
def _integer_filters(order: int, side: int) -> np.ndarray:
    """Return (N·√2)ⁿ times the conjugate of each V_nm: a polynomial in u and v with integer coefficients."""
    point = _points(side).ravel().conj()
    squared = np.real(point * point.conj())
    parts = []
    for n, m in indices(order):
        if m:
            half = (n - m) // 2
            radial = sum(
                comb(n - s, s) * comb(n - 2 * s, half - s) * (-2 * side**2) ** s * squared ** (half - s)
                for s in range(half + 1)
            )
            basis = radial * np.prod([point] * m, axis=0)
            parts += [basis.real, basis.imag]
    filters = np.array(parts)
    largest_response = 255 * abs(filters).sum(axis=1).max()
    float32_is_exact = largest_response < 1 << 24
    return filters.astype(np.float32) if float32_is_exact else filters

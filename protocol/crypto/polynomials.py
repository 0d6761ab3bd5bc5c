"""Exact products of integer polynomials modulo X^N + 1, by a double-precision FFT.

Coefficients lie along the last axis. With n = N/2 and ω = e^(iπ/N), the *spectrum* of p is the DFT of
z_j = (p_j + i·p_(j+n))·ω^j, and the spectrum of a product is the product of the spectra.

**The rounding bound** follows Percival (Mathematics of Computation, 2003). Let ε = 2^-53, and consider one
coefficient of Σ x_t·y_t over T terms. Write S = Σ ‖x_t‖·‖y_t‖, in Euclidean norms.

1. A transform is the twist by ω^j and log₂ n levels of butterflies; a pass of radix 4 or 8 is two or three
   levels. In a level, a value meets one addition (relative error ε) and at most one product (√5·ε) with a
   stored root of unity (taken to be within 4ε, which the tests check). That is under 8ε a level, so under
   η = 8ε·log₂ N a transform.
2. Each level is a multiple of a unitary map. So the computed spectrum of x is within η·√n·‖x‖ of the true
   one, whose norm is √n·‖x‖.
3. At one frequency, the real and the imaginary part of the sum are each a sum of 2T real products. In any
   order, fused or not, the error is under √2·2T·ε < 3T·ε times Σ |X_t|·|Y_t|.
4. By Cauchy–Schwarz, the mean over the frequencies of Σ |X_t|·|Y_t| is at most S, and by 2 and 3 the mean
   size of the error is at most (2η + 3T·ε)·S.
5. An output of the inverse is the mean of its inputs times roots of unity, and each input reaches it by one
   path through the levels. So it inherits at most that mean error, and adds at most η·S of its own.

The error is thus at most (24·log₂ N + 3T)·ε·S, to first order. A level really costs under 7.3ε, and a term
2.9ε, which more than covers the higher orders while T < 2^32. Below 1/2, rounding gives the exact integer.
"""

import math
from functools import cache

import numpy as np
from numpy import fft


def widest_limb(degree: int, terms: int, norm: int) -> int:
    """Return the largest w for which Σ x_t·y_t is exact whenever Σ ‖x_t‖ ≤ norm and all |y| ≤ 2^w."""
    error = (24 * (degree.bit_length() - 1) + 3 * terms) * norm * root_above(degree)
    return 52 - error.bit_length()


def root_above(number: int) -> int:
    """Return the square root of a positive number, rounded up."""
    return math.isqrt(number - 1) + 1


@cache
def _twist(half: int) -> np.ndarray:
    return np.exp(1j * (np.pi * np.arange(half) / (2 * half)))


@cache
def _untwist(half: int, stride: int) -> np.ndarray:
    return _twist(half)[::stride].conj() / half


def transform(polynomials: np.ndarray) -> np.ndarray:
    """Return the spectra of integer polynomials."""
    half = polynomials.shape[-1] // 2
    spectra = np.empty((*polynomials.shape[:-1], half), complex)
    spectra.real, spectra.imag = polynomials[..., :half], polynomials[..., half:]
    spectra *= _twist(half)
    return fft.fft(spectra, out=spectra)


def coefficients(spectra: np.ndarray, stride: int = 1) -> np.ndarray:
    """Return the coefficients of 1, X^stride, X^(2·stride) and so on.

    The stride is a power of two, up to N/2. Only the butterflies that lead to those outputs are computed.
    """
    half = spectra.shape[-1]
    size = half
    while size > half // stride:
        size //= 2
        spectra = spectra[..., :size] + spectra[..., size:]
    values = fft.ifft(spectra, norm="forward", out=np.empty(spectra.shape, complex))
    values *= _untwist(half, stride)
    np.rint(values.view(float), out=values.view(float))
    return np.concatenate([values.real, values.imag], axis=-1, dtype=np.int64, casting="unsafe")


class Matrix:
    """A matrix of polynomials, stored as one small complex matrix for each frequency, which suits BLAS."""

    def __init__(self, rows: int, columns: int, degree: int) -> None:
        self.rows = rows
        self._entries = np.empty((degree // 2, rows, columns), complex)

    def put(self, row: int | slice, column: int | slice, spectra: np.ndarray) -> None:
        """Set part of a row, or part of a column."""
        self._entries[:, row, column] = spectra.T

    def __matmul__(self, other: "Matrix") -> np.ndarray:
        """Return the spectra of the product, by row and column."""
        return (self._entries @ other._entries).transpose(1, 2, 0)

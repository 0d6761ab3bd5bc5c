"""Cheetah's coefficient encoding, which turns one product of polynomials into many inner products.

Each operand is a list of vectors: the client's inputs, or the rows of the server's matrix. The vectors are
cut into pieces of `stride` columns. With k vectors to a ciphertext,

    column c of the key holder's vector i is the coefficient of X^(stride·i + c), and
    column c of the evaluator's vector j is the coefficient of X^(stride·k·j − c).

Two terms multiply to a power of X^stride only if they are of the same column. So the product's coefficient
of X^(stride·(k·j + i)) is the inner product of pieces i and j, and a sum over the pieces completes it.

Noise grows with the evaluator's values. Wide ones are therefore cut into digits, each a column of its own,
against which the key holder encrypts its value times the digit's place value.
"""

from dataclasses import dataclass

import numpy as np

from ...arithmetic import ceil_div


@dataclass(frozen=True)
class Packing:
    """Where the values of both operands go. The first three fields are powers of two."""

    per_ciphertext: int
    """How many of the key holder's vectors share a polynomial."""
    per_plaintext: int
    """How many of the evaluator's do."""
    stride: int
    columns: int
    digits: int
    digit_bits: int

    @property
    def degree(self) -> int:
        """The degree of the ring, which the products fill."""
        return self.per_ciphertext * self.per_plaintext * self.stride

    @property
    def pieces(self) -> int:
        """How many polynomials a vector is spread over."""
        return ceil_div(self.columns * self.digits, self.stride)

    def key_holder_pieces(self, vectors: np.ndarray) -> np.ndarray:
        """Return the low coefficients of the polynomials of one group of vectors, modulo 2^64."""
        values = vectors.astype(np.uint64)
        scaled = [values << (digit * self.digit_bits) for digit in range(self.digits)]
        return self._cut(scaled, self.per_ciphertext).reshape(self.pieces, -1)

    def key_holder_polynomials(self, pieces: np.ndarray) -> np.ndarray:
        """Fill out some of `key_holder_pieces` with zeros."""
        polynomials = np.zeros((len(pieces), self.degree), np.uint64)
        polynomials[:, : pieces.shape[1]] = pieces
        return polynomials

    def evaluator_pieces(self, vectors: np.ndarray) -> np.ndarray:
        """Return one group of vectors by piece, vector and column."""
        digits = [vectors.astype(np.int64, copy=False)]
        if self.digits > 1:
            mask = (1 << self.digit_bits) - 1
            digits = [(digits[0] >> (digit * self.digit_bits)) & mask for digit in range(self.digits)]
        return self._cut(digits, self.per_plaintext)

    def evaluator_polynomials(self, pieces: np.ndarray) -> np.ndarray:
        """Return the polynomials of some of `evaluator_pieces`."""
        count, stride = len(pieces), self.stride
        polynomials = np.zeros((count, self.per_plaintext, self.degree // self.per_plaintext), np.int64)
        polynomials[:, :, 0] = pieces[:, :, 0]
        if stride > 1:
            # A vector's other columns run backwards from the end of the previous vector's span.
            # Those of the first vector wrap round, and X^−c is −X^(N−c).
            polynomials[:, :-1, :-stride:-1] = pieces[:, 1:, 1:]
            polynomials[:, -1, :-stride:-1] = -pieces[:, 0, 1:]
        return polynomials.reshape(count, -1)

    def wanted(self, evaluator_vectors: int, key_holder_vectors: int) -> np.ndarray:
        """Return where each inner product lies, counting every stride-th coefficient of the products."""
        return np.arange(evaluator_vectors)[:, None] * self.per_ciphertext + np.arange(key_holder_vectors)

    def _cut(self, digits: list[np.ndarray], group: int) -> np.ndarray:
        """Set the digits side by side, and return them with the axes (piece, vector, column)."""
        padded = np.zeros((group, self.pieces * self.stride), digits[0].dtype)
        for index, digit in enumerate(digits):
            padded[: len(digit), index * self.columns : (index + 1) * self.columns] = digit
        return padded.reshape(group, self.pieces, self.stride).swapaxes(0, 1)

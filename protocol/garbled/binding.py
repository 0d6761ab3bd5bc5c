"""Binds the shares that the client loads to the values that the protocol gave it (after SIMC: Chandran,
Gupta, Obbattu and Shah, USENIX Security 2022).

A run should give the vector v, and the client could make the circuit load y = v + e instead.

1. The server draws a secret r, and works out how much each product of the run counts towards r·v.
2. Each product is also computed with those coefficients, on the same wires. That gives shares of r·v.
3. Gilboa's protocol on the loaded wires gives shares of r·y. The differences are shares of r·e.
4. Each party takes the top bits of its share as a pad, and the answer is sent under the server's pad.

If e = 0 the two pads are equal. Otherwise, as each |e_i| < 2^w, every bit of r·e from bit w − 1 upwards is
uniform, and so is what the client reads. The threat model has the proof.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from ...arithmetic import ceil_div
from ..crypto import words
from ..crypto.entropy import Entropy
from ..plan.operations.linear import Term
from .gilboa import Weights
from .products import Factors

KEY_BITS = 128
"""A pad longer than this is stretched from a key of this many bits."""


class CheckSize(NamedTuple):
    """So many independent r are used, each modulo 2^bits, and each gives `pad_bits` of the pad."""

    rows: int
    bits: int
    pad_bits: int

    @classmethod
    def of(cls, value_bits: int, answer_bits: int) -> "CheckSize":
        """Return the fewest rows that give the whole pad, with each row's shares in one word."""
        wanted = min(answer_bits, KEY_BITS)
        rows = ceil_div(wanted, 64 - (value_bits - 1))
        pad_bits = ceil_div(wanted, rows)
        return cls(rows, value_bits - 1 + pad_bits, pad_bits)


class Binding:
    """One party's side of the check of one load, for each input of a batch."""

    def __init__(self, size: CheckSize, batch: int) -> None:
        self.size, self.batch = size, batch
        self.share = np.zeros((batch, size.rows), np.uint64)
        """This party's share of r·v − r·y, once everything has been added."""
        self.coefficients: dict[int, np.ndarray] = {}
        """How much each element of a node counts towards r·v, with a row for each input and r.

        Only the server has them.
        """

    def draw(self, entropy: Entropy, index: int, elements: int) -> None:
        """Step 1: draw r for the node that is loaded."""
        self.coefficients[index] = entropy.words(self.batch * self.size.rows, elements)

    def pass_back(self, index: int, term: Term, elements: int) -> None:
        """Step 1: what counts towards a sum also counts towards its terms."""
        zeros = np.zeros((self.batch * self.size.rows, elements), np.uint64)
        term.transposed().apply(self.coefficients[index], self.coefficients.setdefault(term.operand, zeros))

    def weights_for(self, index: int, factors: Factors) -> Weights:
        """Step 2: return rows whose products, summed over an input's vectors, are the node's part of r·v."""
        rows, bits, _ = self.size
        if index not in self.coefficients or factors.matrix is None:
            return Weights(rows, bits, None)
        by_vector = self.coefficients[index].reshape(self.batch, rows, -1, factors.rows).swapaxes(1, 2)
        by_vector = by_vector.reshape(-1, rows, factors.rows).astype(words.word(bits))
        # The axes are the vectors, the independent r, and the rows and columns of the product's matrix.
        subscripts = "vkr,rc->vkc" if factors.matrix.ndim == 2 else "vkr,vrc->vkc"
        matrices = np.einsum(subscripts, by_vector, factors.matrix, dtype=by_vector.dtype, casting="unsafe")
        return Weights(rows, bits, matrices)

    def add(self, shares: np.ndarray) -> None:
        """Step 2: add the shares of what `weights_for` gave."""
        self.share += shares.reshape(self.batch, -1, self.size.rows).sum(axis=1)

    def add_known(self, index: int, values: np.ndarray) -> None:
        """Step 2, for values that the server alone adds to a node."""
        self.share += (self.coefficients[index] @ values.ravel()).reshape(self.share.shape)

    def weights_for_loaded(self, index: int) -> Weights:
        """Step 3: return the rows −r."""
        rows, bits, _ = self.size
        r = self.coefficients.get(index)
        return Weights(rows, bits, None if r is None else -r.reshape(self.batch, rows, -1))

    def key(self, serving: bool) -> np.ndarray:
        """Step 4: return the top bits of the share, with a row for each input."""
        _, bits, pad_bits = self.size
        # Honest shares add up to zero, so one is the negative of the other.
        own = -self.share if serving else self.share
        top = own[:, :, None] >> np.arange(bits - pad_bits, bits, dtype=np.uint64) & 1
        return top.reshape(self.batch, -1).astype(np.uint8)


def pad(keys: list[np.ndarray], answer_bits: int) -> np.ndarray:
    """Return a row of pad bits for each input. It is uniform to the client if any of the keys is."""
    key = np.bitwise_xor.reduce([key[:, : min(answer_bits, KEY_BITS)] for key in keys])
    if answer_bits <= KEY_BITS:
        return key
    stretched = [hashlib.shake_128(row.tobytes()).digest(words.byte_size(answer_bits)) for row in key]
    packed = np.frombuffer(b"".join(stretched), np.uint8).reshape(len(key), -1)
    return np.unpackbits(packed, axis=1, count=answer_bits)

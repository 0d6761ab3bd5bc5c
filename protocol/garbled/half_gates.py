"""A layer of garbled AND gates, as half-gates (Zahur, Rosulek and Evans, Eurocrypt 2015).

A gate's input wires have the zero labels A and B, whose colours are p_a and p_b.

1. The garbler hashes both labels of each wire.
2. It sends the tables T_G = H(A) ⊕ H(A ⊕ Δ) ⊕ p_b·Δ and T_E = H(B) ⊕ H(B ⊕ Δ) ⊕ A.
3. The output's zero label is H(A) ⊕ p_a·T_G ⊕ H(B) ⊕ p_b·(T_E ⊕ A).
4. The evaluator computes the formula of step 3 with the labels that it holds, and their colours.

Each array below holds the a wires of all the gates and then their b wires, so one pass treats both halves.
`_halves` starts as the colours and ends as the two halves of step 3, which `_a_half` and `_b_half` view.
"""

import math

import numpy as np

from ..crypto.label_hash import LabelHash

GATE_BYTES = 32


class Garbler:
    """Garbles layers of one shape. It lays its arrays out once, as a small layer is mostly overhead."""

    def __init__(self, label_hash: LabelHash, delta: np.ndarray, shape: tuple[int, ...]) -> None:
        words = math.prod(shape)
        self._hash, self._shape, self._words = label_hash, shape, words
        self._buffers = label_hash.buffers(2, 2 * words)
        self._zero, self._one = self._buffers.labels
        self._hashed_zero, self._hashed_one = self._buffers.hashes
        self._a, self._b = self._zero.reshape(2, *shape)
        self._halves = self._buffers.masks
        self._a_half, self._b_half = self._halves.reshape(2, *shape)
        self._delta, self._b_delta = delta[: 2 * words], delta[:words].reshape(shape)

    def garble(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the zero labels of a AND b, and the tables."""
        # 1. The hash overwrites its input, so what the tables need of it is taken first.
        self._a[...], self._b[...] = a, b
        np.bitwise_xor(self._zero, self._delta, self._one)
        self._buffers.find_masks()  # Now `_halves` holds p_a and p_b, as masks.
        p_b_delta, zero_a = self._b_half & self._b_delta, self._a.copy()
        self._hash.run(self._buffers)
        # 2, but for the A in T_E, which step 3 would only take out again.
        tables = self._hashed_zero ^ self._hashed_one
        by_half = tables.reshape(2, *self._shape)
        t_g, t_e = by_half[0], by_half[1]
        t_g ^= p_b_delta
        # 3.
        self._halves &= tables
        self._halves ^= self._hashed_zero
        t_e ^= zero_a
        return self._a_half ^ self._b_half, tables


class Evaluator:
    """Evaluates layers of one shape."""

    def __init__(self, label_hash: LabelHash, shape: tuple[int, ...]) -> None:
        self._hash, self._shape = label_hash, shape
        self._buffers = label_hash.buffers(1, 2 * math.prod(shape))
        (self._hashed,) = self._buffers.hashes
        self._a, self._b = self._buffers.labels.reshape(2, *shape)
        self._halves = self._buffers.masks
        self._a_half, self._b_half = self._halves.reshape(2, *shape)

    def evaluate(self, a: np.ndarray, b: np.ndarray, tables: memoryview) -> np.ndarray:
        """Return the labels of a AND b. This is step 4."""
        by_half = np.ndarray((2, *self._shape), "<u8", tables)
        self._a[...], self._b[...] = a, b
        self._buffers.find_masks()  # Now `_halves` holds the two colours, as masks.
        self._a_half &= by_half[0]
        self._b_half &= by_half[1] ^ self._a
        self._hash.run(self._buffers)
        self._halves ^= self._hashed
        return self._a_half ^ self._b_half

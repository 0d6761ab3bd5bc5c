"""Arithmetic circuits on many unsigned numbers at once. A number's wires run down axis 0, lowest bit first.

Adder and comparator are those of Kolesnikov, Sadeghi and Schneider (CANS 2009), at one AND a bit.
"""

import numpy as np

from ..core.party import Steps
from .garbling import Gates

Wires = np.ndarray

# Below this many numbers, a layer's overhead outweighs the extra gates of a shallow circuit.
FEW = 32


def resized(x: Wires, bits: int, *, shift: int = 0) -> Wires:
    """x·2^shift mod 2^bits. A label of zeros is the constant 0 to both parties."""
    out = np.zeros((bits, *x.shape[1:]), np.uint64)
    out[shift : shift + len(x)] = x[: bits - shift]
    return out


def add(gates: Gates, a: Wires, b: Wires) -> Steps[Wires]:
    """Modulo 2^bits."""
    carries = np.zeros_like(a)
    for i in range(len(a) - 1):
        carries[i + 1] = carries[i] ^ (yield from gates.conjoin(a[i] ^ carries[i], b[i] ^ carries[i]))
    return a ^ b ^ carries


def borrows(gates: Gates, a: Wires, b: Wires) -> Steps[Wires]:
    """Row i says whether a < b on the lowest i bits."""
    out = resized(a[:0], len(a) + 1)
    for i in range(len(a)):
        out[i + 1] = b[i] ^ (yield from gates.conjoin(a[i] ^ out[i], b[i] ^ out[i]))
    return out


def less(gates: Gates, a: Wires, b: Wires) -> Steps[Wires]:
    if a[0].size >= 2 * FEW:
        return (yield from borrows(gates, a, b))[-1]
    # For each run of bits: whether a and b agree on it, and b's bit at the highest place where they do not.
    runs = np.stack([gates.negate(a ^ b), b])
    while (count := runs.shape[1]) > 1:
        low, high = runs[:, 0 : count - 1 : 2].copy(), runs[:, 1:count:2]
        low[1] ^= high[1]
        merged = yield from gates.conjoin(high[0], low)
        merged[1] ^= high[1]
        runs = np.concatenate([merged, runs[:, -1:]], axis=1) if count % 2 else merged
    return (yield from gates.conjoin(gates.negate(runs[0, 0]), runs[1, 0]))


def choose(gates: Gates, bit: Wires, if_set: Wires, otherwise: Wires) -> Steps[Wires]:
    return otherwise ^ (yield from gates.conjoin(bit, if_set ^ otherwise))


def is_zero(gates: Gates, x: Wires) -> Steps[Wires]:
    clear = gates.negate(x if len(x) else resized(x, 1))
    while (half := len(clear) // 2) > 0:
        both = yield from gates.conjoin(clear[:half], clear[half : 2 * half])
        clear = np.concatenate([both, clear[2 * half :]])
    return clear[0]


def total(gates: Gates, x: Wires) -> Steps[Wires]:
    """The sum along axis 1, modulo 2^bits."""
    while (half := x.shape[1] // 2) > 0:
        sums = yield from add(gates, x[:, :half], x[:, half : 2 * half])
        x = np.concatenate([sums, x[:, 2 * half :]], axis=1)
    return x[:, 0]


def multiply(gates: Gates, a: Wires, b: Wires, bits: int) -> Steps[Wires]:
    partials = []
    for shift, bit in enumerate(b):
        partials.append(resized((yield from gates.conjoin(bit, a)), bits, shift=shift))
    return (yield from total(gates, np.stack(partials, axis=1)))


def divide(gates: Gates, a: Wires, b: Wires, bits: int) -> Steps[Wires]:
    """⌊a / b⌋, which must be below 2^bits, by restoring division."""
    divisor, quotient = resized(b, len(b) + 1), resized(b[:0], bits)
    remainder = resized(a[bits:], len(b))
    for i in reversed(range(bits)):
        remainder = np.concatenate([a[i : i + 1], remainder])
        borrow = yield from borrows(gates, remainder, divisor)
        difference = remainder ^ divisor ^ borrow[:-1]
        remainder = yield from choose(gates, borrow[-1], remainder[:-1], difference[:-1])
        quotient[i] = gates.negate(borrow[-1])
    return quotient

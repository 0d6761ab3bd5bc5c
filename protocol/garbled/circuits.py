"""Arithmetic circuits on many unsigned numbers at once. A number's wires run down axis 0, lowest bit first.

Adder and comparator are those of Kolesnikov, Sadeghi and Schneider (CANS 2009), at one AND a bit.
"""

import numpy as np

from ..core.party import Steps
from .garbling import Gates

Wires = np.ndarray

FEW = 16
"""Below this many numbers, a layer's overhead outweighs the extra gates of a shallow comparator."""


def resized(x: Wires, bits: int, *, shift: int = 0) -> Wires:
    """x·2^shift mod 2^bits. A label of zeros is the constant 0 to both parties."""
    out = np.zeros((bits, *x.shape[1:]), np.uint64)
    out[shift : shift + len(x)] = x[: max(0, bits - shift)]
    return out


def add(gates: Gates, a: Wires, b: Wires, carry: Wires | None = None) -> Steps[Wires]:
    """a + b modulo 2^bits, plus a `carry` bit if one is given."""
    total, carry = np.empty(a.shape, np.uint64), np.zeros(a.shape[1:], np.uint64) if carry is None else carry
    for i in range(len(a)):
        a_xor_carry = a[i] ^ carry
        np.bitwise_xor(a_xor_carry, b[i], out=total[i])
        if i + 1 < len(a):
            carry = carry ^ (yield from gates.and_(a_xor_carry, b[i] ^ carry))
    return total


def subtract(gates: Gates, a: Wires, b: Wires) -> Steps[Wires]:
    """a − b modulo 2^bits, as the complement of ¬a + b."""
    return gates.not_((yield from add(gates, gates.not_(a), b)))


def negate_if(gates: Gates, bit: Wires, x: Wires) -> Steps[Wires]:
    """−x modulo 2^bits where the bit is set, and x elsewhere."""
    return add(gates, x ^ bit, resized(x[:0], len(x)), bit)


def borrows(gates: Gates, a: Wires, b: Wires) -> Steps[list[Wires]]:
    """Item i says whether a < b on the lowest i bits."""
    out = [np.zeros(a.shape[1:], np.uint64)]
    for a_bit, b_bit in zip(a, b, strict=True):
        out.append(b_bit ^ (yield from gates.and_(a_bit ^ out[-1], b_bit ^ out[-1])))
    return out


def less(gates: Gates, a: Wires, b: Wires) -> Steps[Wires]:
    """Whether a < b."""
    if a[0].size >= 2 * FEW:
        return (yield from borrows(gates, a, b))[-1]
    # For each run of bits: whether a and b agree on it, and b's bit at the highest place where they do not.
    # The lowest run says instead whether a < b on it, so nothing asks whether it agrees.
    runs = np.stack([gates.not_(a ^ b), b])
    runs[1, 0] = yield from gates.and_(gates.not_(a[0]), b[0])
    while (count := runs.shape[1]) > 1:
        merged, (high_agrees, high_bit) = runs[:, 0 : count - 1 : 2].copy(), runs[:, 1:count:2]
        merged[1] ^= high_bit
        wanted = merged.reshape(-1, *a.shape[1:])[1:]
        wanted[:] = yield from gates.and_(np.concatenate([high_agrees[1:], high_agrees]), wanted)
        merged[1] ^= high_bit
        runs = np.concatenate([merged, runs[:, -1:]], axis=1) if count % 2 else merged
    return runs[1, 0]


def less_gates(count: int, bits: int) -> int:
    """The AND gates that `less` takes for each of `count` numbers."""
    return bits if count >= FEW else 2 * bits - 1 - (bits - 1).bit_length()


def choose(gates: Gates, bit: Wires, if_set: Wires, otherwise: Wires) -> Steps[Wires]:
    """One of two numbers, as a bit says."""
    chosen = yield from gates.and_(bit, if_set ^ otherwise)
    chosen ^= otherwise
    return chosen


def is_zero(gates: Gates, x: Wires) -> Steps[Wires]:
    clear = gates.not_(x)
    while (half := len(clear) // 2) > 0:
        both = yield from gates.and_(clear[:half], clear[half : 2 * half])
        clear = np.concatenate([both, clear[2 * half :]])
    return clear[0]


def total(gates: Gates, x: Wires, bits: int, *, signed: bool = False) -> Steps[Wires]:
    """The sum along axis 1, modulo 2^bits. Each level is only as wide as its sums can be."""
    while (half := x.shape[1] // 2) > 0:
        x = extended(x, min(len(x) + 1, bits), signed=signed)
        sums = yield from add(gates, x[:, :half], x[:, half : 2 * half])
        x = np.concatenate([sums, x[:, 2 * half :]], axis=1)
    return extended(x[:, 0], bits, signed=signed)


def extended(x: Wires, bits: int, *, signed: bool) -> Wires:
    """x modulo 2^bits. If it is `signed`, it is in two's complement."""
    if bits <= len(x):
        return x[:bits]
    out = resized(x, bits)
    if signed:
        out[len(x) :] = x[-1]
    return out


def multiply(gates: Gates, a: Wires, b: Wires, bits: int) -> Steps[Wires]:
    """a·b modulo 2^bits."""
    partials = []
    for shift, bit in enumerate(b):
        partials.append(resized((yield from gates.and_(bit, a)), bits, shift=shift))
    return (yield from total(gates, np.stack(partials, axis=1), bits))


def divide(gates: Gates, a: Wires, b: Wires, bits: int) -> Steps[Wires]:
    """⌊a / b⌋, which must be below 2^bits, by restoring division."""
    divisor, quotient = resized(b, len(b) + 1), resized(b[:0], bits)
    remainder = resized(a[bits:], len(b))
    for i in reversed(range(bits)):
        remainder = np.concatenate([a[i : i + 1], remainder])
        *carried, too_small = yield from borrows(gates, remainder, divisor)
        difference = remainder ^ divisor ^ np.stack(carried)
        remainder = yield from choose(gates, too_small, remainder[:-1], difference[:-1])
        quotient[i] = gates.not_(too_small)
    return quotient


def thermometer(gates: Gates, x: Wires) -> Steps[Wires]:
    """Row v says whether x > v, for each v below 2^bits − 1."""
    above = x[:1]
    for bit in x[1:]:
        both = yield from gates.and_(bit, above)
        above = np.concatenate([above ^ bit ^ both, bit[None], both])
    return above


def select(gates: Gates, index: Wires, entries: Wires) -> Steps[Wires]:
    """The entry, along axis 1, that the index names. There are 2^bits of them."""
    for bit in index:
        entries = yield from choose(gates, bit, entries[:, 1::2], entries[:, 0::2])
    return entries[:, 0]

"""Arithmetic circuits on many unsigned numbers at once. A number's wires run down axis 0, lowest bit first.

Adder and comparator are those of Kolesnikov, Sadeghi and Schneider (CANS 2009), at one AND a bit.
"""

import numpy as np

from ..core.party import Steps
from .garbling import Gates

Wires = np.ndarray

FEW = 16
"""Below this many numbers, a layer's overhead outweighs the extra gates of a shallow comparator."""


def zeros_like(x: Wires, bits: int) -> Wires:
    """Return as many numbers as x has, each 0 in so many bits. A label of zeros is 0 to both parties."""
    return np.zeros((bits, *x.shape[1:]), np.uint64)


def resized(x: Wires, bits: int, *, shift: int = 0) -> Wires:
    """Return x·2^shift modulo 2^bits, in a new array."""
    out = zeros_like(x, bits)
    out[shift : shift + len(x)] = x[: max(0, bits - shift)]
    return out


def extended(x: Wires, bits: int, *, signed: bool) -> Wires:
    """Return x modulo 2^bits. If x is `signed`, it is in two's complement."""
    if bits <= len(x):
        return x[:bits]
    out = resized(x, bits)
    if signed:
        out[len(x) :] = x[-1]
    return out


def add(gates: Gates, a: Wires, b: Wires, carry: Wires | None = None) -> Steps[Wires]:
    """Return a + b modulo 2^bits, plus a `carry` bit if one is given."""
    if carry is None:
        carry = zeros_like(a, 1)[0]
    total = np.empty(a.shape, np.uint64)
    for place, (a_bit, b_bit) in enumerate(zip(a, b, strict=True)):
        a_xor_carry = a_bit ^ carry
        np.bitwise_xor(a_xor_carry, b_bit, total[place])
        if place + 1 < len(a):
            carry = carry ^ (yield from gates.and_(a_xor_carry, b_bit ^ carry))
    return total


def subtract(gates: Gates, a: Wires, b: Wires) -> Steps[Wires]:
    """Return a − b modulo 2^bits, as the complement of ¬a + b."""
    return gates.not_((yield from add(gates, gates.not_(a), b)))


def negate_if(gates: Gates, bit: Wires, x: Wires) -> Steps[Wires]:
    """Return −x modulo 2^bits where the bit is set, and x elsewhere."""
    return add(gates, x ^ bit, zeros_like(x, len(x)), carry=bit)


def borrows(gates: Gates, a: Wires, b: Wires) -> Steps[list[Wires]]:
    """Return a list whose item i says whether a < b on the lowest i bits."""
    out = [zeros_like(a, 1)[0]]
    for a_bit, b_bit in zip(a, b, strict=True):
        borrow = out[-1]
        out.append(b_bit ^ (yield from gates.and_(a_bit ^ borrow, b_bit ^ borrow)))
    return out


def less(gates: Gates, a: Wires, b: Wires) -> Steps[Wires]:
    """Return whether a < b."""
    count = a[0].size // 2
    if count < FEW:
        return (yield from _shallow_less(gates, a, b))
    return (yield from borrows(gates, a, b))[-1]


def less_gates(count: int, bits: int) -> int:
    """Return the AND gates that `less` takes for each of `count` numbers."""
    if count < FEW:
        layers = (bits - 1).bit_length()
        return 2 * bits - 1 - layers
    return bits


def _shallow_less(gates: Gates, a: Wires, b: Wires) -> Steps[Wires]:
    """Compare in log(bits) layers, by merging neighbouring spans of bits until one is left."""
    # For each span: whether a and b agree on it, and if they do not, whether a is the less there.
    agrees, verdict = gates.not_(a ^ b), b.copy()
    # The lowest span's verdict is made to hold even where they agree, so that its `agrees` is never needed.
    verdict[0] = yield from gates.and_(gates.not_(a[0]), b[0])
    while (pairs := len(verdict) // 2) > 0:
        low, high, odd_one = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2), slice(2 * pairs, None)
        # A pair agrees if both spans do. Its verdict is the low span's if the high one agrees.
        conditions = np.concatenate([agrees[high][1:], agrees[high]])
        values = np.concatenate([agrees[low][1:], verdict[low] ^ verdict[high]])
        products = yield from gates.and_(conditions, values)
        agrees = np.concatenate([agrees[:1], products[: pairs - 1], agrees[odd_one]])
        verdict = np.concatenate([products[pairs - 1 :] ^ verdict[high], verdict[odd_one]])
    return verdict[0]


def choose(gates: Gates, bit: Wires, if_set: Wires, otherwise: Wires) -> Steps[Wires]:
    """Return one of two numbers, as a bit says."""
    chosen = yield from gates.and_(bit, if_set ^ otherwise)
    chosen ^= otherwise
    return chosen


def is_zero(gates: Gates, x: Wires) -> Steps[Wires]:
    """Return whether all of x's bits are clear."""
    clear = gates.not_(x)
    while (half := len(clear) // 2) > 0:
        both = yield from gates.and_(clear[:half], clear[half : 2 * half])
        clear = np.concatenate([both, clear[2 * half :]])
    return clear[0]


def total(gates: Gates, x: Wires, bits: int, *, signed: bool = False) -> Steps[Wires]:
    """Return the sum along axis 1, modulo 2^bits. Each level is only as wide as its sums can be."""
    while (half := x.shape[1] // 2) > 0:
        x = extended(x, min(len(x) + 1, bits), signed=signed)
        sums = yield from add(gates, x[:, :half], x[:, half : 2 * half])
        x = np.concatenate([sums, x[:, 2 * half :]], axis=1)
    return extended(x[:, 0], bits, signed=signed)


def multiply(gates: Gates, a: Wires, b: Wires, bits: int) -> Steps[Wires]:
    """Return a·b modulo 2^bits."""
    partial_products = []
    for shift, bit in enumerate(b):
        partial_products.append(resized((yield from gates.and_(bit, a)), bits, shift=shift))
    return (yield from total(gates, np.stack(partial_products, axis=1), bits))


def divide(gates: Gates, a: Wires, b: Wires, bits: int) -> Steps[Wires]:
    """Return ⌊a / b⌋, which must be below 2^bits, by restoring division."""
    divisor, quotient = resized(b, len(b) + 1), zeros_like(b, bits)
    remainder = resized(a[bits:], len(b))
    for place in reversed(range(bits)):
        remainder = np.concatenate([a[place : place + 1], remainder])
        *borrowed, too_small = yield from borrows(gates, remainder, divisor)
        difference = remainder ^ divisor ^ np.stack(borrowed)
        remainder = yield from choose(gates, too_small, remainder[:-1], difference[:-1])
        quotient[place] = gates.not_(too_small)
    return quotient


def thermometer(gates: Gates, x: Wires) -> Steps[Wires]:
    """Return rows of which row v says whether x > v, for each v below 2^bits − 1."""
    above = x[:1]
    for bit in x[1:]:
        # With a new top bit, x passes a low v if that bit or the rest says so, and a high v if both do.
        both = yield from gates.and_(bit, above)
        either = above ^ bit ^ both
        above = np.concatenate([either, bit[None], both])
    return above


def select(gates: Gates, index: Wires, entries: Wires) -> Steps[Wires]:
    """Return the entry, along axis 1, that the index names. There are 2^bits of them."""
    for bit in index:
        entries = yield from choose(gates, bit, entries[:, 1::2], entries[:, 0::2])
    return entries[:, 0]

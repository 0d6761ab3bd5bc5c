"""Arithmetic on lists of residues."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import gmpy2

from .entropy import Entropy
from .threads import spread

if TYPE_CHECKING:
    # An mpz does all that an int does, and saying so spares a union in every signature.
    mpz = int
    gmp: Any = gmpy2
else:
    mpz, gmp = gmpy2.mpz, gmpy2


def multiply(xs: Iterable[int], ys: Iterable[int], modulus: int) -> list[int]:
    """Multiply two lists entry by entry."""
    return [x * y % modulus for x, y in zip(xs, ys, strict=True)]


def running_products(xs: Iterable[int], modulus: int) -> list[int]:
    """Return the products of the first 1, 2, 3... entries."""
    return list(accumulate(xs, lambda x, y: x * y % modulus))


def product(xs: Iterable[int], modulus: int) -> int:
    """Multiply all the entries together."""
    result = mpz(1)
    for x in xs:
        result = result * x % modulus
    return result


def invert(xs: Sequence[int], modulus: int) -> list[int]:
    """Invert each unit by Montgomery's trick, with one inversion in all and three multiplications each."""
    if not xs:
        return []
    # The inverse of an entry is the product of those before it, over the product up to and including it.
    *before, total = running_products([mpz(1), *xs], modulus)
    inverses_from_the_end = running_products([gmp.invert(total, modulus), *reversed(xs[1:])], modulus)
    return multiply(before, reversed(inverses_from_the_end), modulus)


def split_units(units: Sequence[int], root: int) -> tuple[list[int], list[int]]:
    """Write each unit modulo root² as x·(1 + y·root) for x and y below `root`, and return the x and the y."""
    quotients, xs = zip(*(divmod(unit, root) for unit in units), strict=True)
    return list(xs), multiply(quotients, invert(xs, root), root)


def powers(xs: Sequence[int], exponents: Sequence[int], modulus: int) -> list[int]:
    """Raise each entry to its own exponent."""
    pairs = list(zip(xs, exponents, strict=True))
    squarings = sum(exponent.bit_length() for exponent in exponents)
    # Threads pay only if each power is long, and the whole job is too.
    worthwhile = modulus.bit_length() >= 2048 and squarings > 5 * len(pairs) and squarings > 160
    return spread(lambda pair: gmp.powmod(*pair, modulus), pairs, worthwhile=worthwhile)


def secret_powers(triples: Sequence[tuple[int, int, int]]) -> list[int]:
    """Compute each (base, exponent, modulus) in constant time, for exponents from a private key."""
    # Each call on a thread hands the interpreter's lock over, so the quick reductions are done here.
    reduced = [(base % modulus, exponent, modulus) for base, exponent, modulus in triples]
    worthwhile = any(modulus.bit_length() >= 1024 for *_, modulus in triples)
    return spread(lambda triple: gmp.powmod_sec(*triple), reduced, worthwhile=worthwhile)


def combine(xs: Sequence[int], p: int, ys: Sequence[int], q: int) -> list[int]:
    """Return the residues modulo p·q that are xs modulo p and ys modulo q, by Chinese remaindering."""
    inverse = gmp.invert(p, q)
    return [x + (y - x) * inverse % q * p for x, y in zip(xs, ys, strict=True)]


def random_prime(entropy: Entropy, bits: int, step: int = 2, remainder: int = 1) -> int:
    """Draw a prime ≡ remainder mod step. Its two top bits are set, so a product of two has 2·bits."""
    top_two_bits = 0b11 << (bits - 2)
    while True:
        start = mpz(entropy.integers(1, bits)[0] | top_two_bits)
        candidate = start - start % step + remainder
        if top_two_bits <= candidate < 2**bits and gmp.is_prime(candidate, 32):
            return candidate


def to_bytes(xs: Iterable[int], width: int) -> bytes:
    """Write each residue as `width` big-endian bytes."""
    return b"".join([x.to_bytes(width) for x in xs])


def from_bytes(data: bytes, width: int) -> list[int]:
    """Undo `to_bytes`."""
    return [mpz.from_bytes(data[start : start + width]) for start in range(0, len(data), width)]

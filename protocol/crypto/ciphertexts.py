"""Vectors of additively homomorphic ciphertexts, with the operators of the plaintexts inside them."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Generic, TypeVar

import numpy as np

from ...arithmetic import ceil_div
from ...errors import PeerError
from . import modular
from .modular import gmp, mpz
from .multiexp import THREADED_BITS, multiexp
from .randomness_pool import RandomnessPool
from .threads import spread

Sealed = TypeVar("Sealed", bound=bytes)
Count = Callable[[str, int], None]
"""A function that is told an operation's name and how many times it was done."""
Plain = int | Sequence[int] | np.ndarray

PADDING = 4
"""An encoding is raised by this many moduli, so that it has the same number of limbs for every plaintext."""


class Scheme(ABC, Generic[Sealed]):
    """One party's use of a key. `seal` is the only way from ciphertexts to bytes, and re-randomises."""

    name: str
    randomisers: RandomnessPool[list]

    def __init__(self, n: int, modulus: int, count: Count) -> None:
        self.n, self.modulus, self._count = mpz(n), mpz(modulus), count
        self.width = ceil_div(modulus.bit_length(), 8)
        """The bytes of one ciphertext."""

    @abstractmethod
    def encode(self, plaintext: int) -> int:
        """Return a ciphertext with no randomness, which is not reduced modulo `modulus`.

        The reduced encoding of 0 is 1, by which GMP multiplies so quickly that the peer could time it.
        """

    def products_of_powers(self, residues: list[int], exponents: np.ndarray) -> list[int]:
        """Return Π residue_j ^ exponent_ij for each row i."""
        return multiexp(residues, exponents, self.modulus)

    def count(self, operation: str, times: int) -> None:
        """Report work to the party's observer, under this scheme's name."""
        self._count(f"{self.name}-{operation}", times)

    def plain(self, plaintexts: Iterable[int] | np.ndarray) -> "Ciphertexts":
        """Encode known values, so that they can be combined with ciphertexts."""
        return Ciphertexts(self, [self.encode(m) for m in _integers(plaintexts)])

    def seal(self, vector: "Ciphertexts") -> Sealed:
        """Re-randomise the ciphertexts, and return them as fixed-width bytes."""
        self.count("randomise", len(vector))
        randomisers = chain.from_iterable(self.randomisers.take(len(vector)))
        fresh = modular.multiply(vector.residues, randomisers, self.modulus)
        return modular.to_bytes(fresh, self.width)  # pyright: ignore[reportReturnType]

    def encrypt(self, plaintexts: Iterable[int] | np.ndarray) -> Sealed:
        """Encrypt the values, and return them as fixed-width bytes."""
        return self.seal(self.plain(plaintexts))

    def load(self, data: Sealed, count: int) -> "Ciphertexts":
        """Read `count` ciphertexts from the peer. A non-unit cannot be inverted, so it is refused here."""
        if len(data) != count * self.width:
            raise PeerError(f"expected {count} ciphertexts of {self.width} bytes, not {len(data)} bytes")
        residues = modular.from_bytes(data, self.width)
        are_in_range = all(residue < self.modulus for residue in residues)
        are_units = gmp.gcd(modular.product(residues, self.n), self.n) == 1
        if not (are_in_range and are_units):
            raise PeerError("received a ciphertext that is not a unit in range")
        return Ciphertexts(self, residues)


class Ciphertexts:
    """A vector of ciphertexts. `+`, `-`, `*` and `@` act on the plaintexts inside them."""

    # Makes `array @ ciphertexts` and `array * ciphertexts` come here.
    __array_ufunc__ = None

    def __init__(self, scheme: Scheme, residues: list[int]) -> None:
        self.scheme, self.residues = scheme, residues

    def __len__(self) -> int:
        return len(self.residues)

    def __getitem__(self, index: slice | np.ndarray) -> "Ciphertexts":
        if isinstance(index, slice):
            return self._like(self.residues[index])
        return self._like([self.residues[i] for i in index.ravel().tolist()])

    def __add__(self, other: "Ciphertexts | Plain") -> "Ciphertexts":
        if not isinstance(other, Ciphertexts):
            other = self.scheme.plain(self._each(other))
        self.scheme.count("add", len(self))
        return self._like(modular.multiply(self.residues, other.residues, self.scheme.modulus))

    def __neg__(self) -> "Ciphertexts":
        self.scheme.count("negate", len(self))
        return self._like(modular.invert(self.residues, self.scheme.modulus))

    def __sub__(self, other: "Ciphertexts | Plain") -> "Ciphertexts":
        if isinstance(other, Ciphertexts):
            return self + -other
        return self + [-m for m in self._each(other)]

    def __rsub__(self, other: Plain) -> "Ciphertexts":
        return -self + other

    def __mul__(self, factors: Plain) -> "Ciphertexts":
        self.scheme.count("scale", len(self))
        return self._like(modular.powers(self.residues, self._each(factors), self.scheme.modulus))

    __radd__, __rmul__ = __add__, __mul__

    def __rmatmul__(self, matrix: np.ndarray) -> "Ciphertexts":
        self.scheme.count("scale", matrix.size)
        return self._like(self.scheme.products_of_powers(self.residues, matrix))

    def sum(self) -> "Ciphertexts":
        """Add up all the plaintexts, into a vector of one."""
        self.scheme.count("add", len(self))
        return self._like([modular.product(self.residues, self.scheme.modulus)])

    def running_sums(self, length: int) -> tuple["Ciphertexts", "Ciphertexts"]:
        """Cut the vector into rows. Return the sum before each entry in its row, and each row's total."""
        self.scheme.count("add", len(self))
        before, totals = [], []
        for row in _runs(self.residues, length):
            *partial_sums, total = modular.running_products([mpz(1), *row], self.scheme.modulus)
            before += partial_sums
            totals.append(total)
        return self._like(before), self._like(totals)

    def added_at(self, positions: np.ndarray, other: "Ciphertexts") -> "Ciphertexts":
        """Return this vector with each entry of `other` added at its position. Positions may repeat."""
        residues = list(self.residues)
        for position, residue in zip(positions.tolist(), other.residues, strict=True):
            residues[position] = residues[position] * residue % self.scheme.modulus
        return self._like(residues)

    def where(self, keep: np.ndarray, otherwise: "Ciphertexts") -> "Ciphertexts":
        """Take this vector's entry where `keep` is true, and the entry of `otherwise` elsewhere."""
        triples = zip(keep.tolist(), self.residues, otherwise.residues, strict=True)
        return self._like([mine if kept else other for kept, mine, other in triples])

    def packed(self, slots: int, width: int) -> "Ciphertexts":
        """Pack each run of `slots` plaintexts into one, the first lowest, `width` bits apart."""
        modulus = self.scheme.modulus

        def horner(run: Sequence[int]) -> int:
            *lower, total = run
            for residue in reversed(lower):
                total = gmp.powmod(total, 1 << width, modulus) * residue % modulus
            return total

        self.scheme.count("scale", len(self))
        worthwhile = modulus.bit_length() > THREADED_BITS
        return self._like(spread(horner, _runs(self.residues, slots), worthwhile=worthwhile))

    @staticmethod
    def concatenate(vectors: "Sequence[Ciphertexts]") -> "Ciphertexts":
        """Join vectors end to end."""
        return vectors[0]._like([residue for vector in vectors for residue in vector.residues])

    def _each(self, plain: Plain) -> list[int]:
        """Return one plaintext for each ciphertext, repeating a single number."""
        return _integers(plain) if isinstance(plain, Iterable) else [operator.index(plain)] * len(self)

    def _like(self, residues: list[int]) -> "Ciphertexts":
        return Ciphertexts(self.scheme, residues)


def _integers(values: Iterable[int] | np.ndarray) -> list[int]:
    """Convert to Python's own integers, so that no fixed-width integer can wrap."""
    return values.ravel().tolist() if isinstance(values, np.ndarray) else [operator.index(v) for v in values]


def _runs(values: Sequence[int], length: int) -> list[Sequence[int]]:
    return [values[start : start + length] for start in range(0, len(values), length)]


def pack(values: Sequence[int], slots: int, width: int) -> list[int]:
    """Pack plaintexts as `Ciphertexts.packed` packs ciphertexts."""
    return [sum(value << (slot * width) for slot, value in enumerate(run)) for run in _runs(values, slots)]


def unpack(packed: Iterable[int], slots: int, width: int) -> list[int]:
    """Undo `pack`."""
    slot_mask = (1 << width) - 1
    return [(plaintext >> (slot * width)) & slot_mask for plaintext in packed for slot in range(slots)]

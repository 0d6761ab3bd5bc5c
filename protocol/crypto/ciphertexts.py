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
from .multiexp import multiexp
from .randomness_pool import RandomnessPool
from .threads import spread

Sealed = TypeVar("Sealed", bound=bytes)
Count = Callable[[str, int], None]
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

    @abstractmethod
    def encode(self, plaintext: int) -> int:
        """Return a ciphertext with no randomness, which is not reduced modulo `modulus`.

        The reduced encoding of 0 is 1, by which GMP multiplies so quickly that the peer could time it.
        """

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
        if (
            max(residues, default=0) >= self.modulus
            or gmp.gcd(modular.product(residues, self.n), self.n) != 1
        ):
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
        return self + (-other if isinstance(other, Ciphertexts) else [-m for m in self._each(other)])

    def __rsub__(self, other: Plain) -> "Ciphertexts":
        return -self + other

    def __mul__(self, factors: Plain) -> "Ciphertexts":
        self.scheme.count("scale", len(self))
        return self._like(modular.powers(self.residues, self._each(factors), self.scheme.modulus))

    __radd__, __rmul__ = __add__, __mul__

    def __rmatmul__(self, matrix: np.ndarray) -> "Ciphertexts":
        self.scheme.count("scale", matrix.size)
        return self._like(multiexp(self.residues, matrix, self.scheme.modulus))

    def sum(self) -> "Ciphertexts":
        """Add up all the plaintexts, into a vector of one."""
        self.scheme.count("add", len(self))
        return self._like([modular.product(self.residues, self.scheme.modulus)])

    def sums_before(self, each: int) -> "Ciphertexts":
        """For each run of `each` plaintexts, return the sums of its first 0, 1, ... `each`."""
        self.scheme.count("add", len(self))
        runs = ([mpz(1), *self.residues[start : start + each]] for start in range(0, len(self), each))
        return self._like([c for run in runs for c in modular.running_products(run, self.scheme.modulus)])

    def where(self, keep: np.ndarray, otherwise: "Ciphertexts") -> "Ciphertexts":
        """Take this vector's entry where `keep` is true, and the entry of `otherwise` elsewhere."""
        triples = zip(keep.tolist(), self.residues, otherwise.residues, strict=True)
        return self._like([mine if kept else other for kept, mine, other in triples])

    def packed(self, slots: int, width: int) -> "Ciphertexts":
        """Pack each run of `slots` plaintexts into one, the first lowest, `width` bits apart."""
        modulus = self.scheme.modulus

        def horner(run: list[int]) -> int:
            total = run[-1]
            for residue in run[-2::-1]:
                total = gmp.powmod(total, 1 << width, modulus) * residue % modulus
            return total

        self.scheme.count("scale", len(self))
        runs = [self.residues[start : start + slots] for start in range(0, len(self), slots)]
        return self._like(spread(horner, runs, worthwhile=modulus.bit_length() > 3000))

    @staticmethod
    def concatenate(vectors: "Sequence[Ciphertexts]") -> "Ciphertexts":
        """Join vectors end to end."""
        return vectors[0]._like([residue for vector in vectors for residue in vector.residues])

    def _each(self, plain: Plain) -> list[int]:
        return _integers(plain) if isinstance(plain, Iterable) else [operator.index(plain)] * len(self)

    def _like(self, residues: list[int]) -> "Ciphertexts":
        return Ciphertexts(self.scheme, residues)


def _integers(values: Iterable[int] | np.ndarray) -> list[int]:
    """Convert to Python's own integers, so that no fixed-width integer can wrap."""
    return values.ravel().tolist() if isinstance(values, np.ndarray) else [operator.index(v) for v in values]


def pack(values: Sequence[int], slots: int, width: int) -> list[int]:
    """Pack plaintexts as `Ciphertexts.packed` packs ciphertexts."""
    runs = (values[start : start + slots] for start in range(0, len(values), slots))
    return [sum(value << (slot * width) for slot, value in enumerate(run)) for run in runs]


def unpack(packed: Iterable[int], slots: int, width: int) -> list[int]:
    """Undo `pack`."""
    return [plaintext >> (slot * width) & ((1 << width) - 1) for plaintext in packed for slot in range(slots)]

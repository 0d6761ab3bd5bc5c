"""Many powers of one base, from a table of its powers for each digit of the exponent."""

import numpy as np

from ...arithmetic import ceil_div
from .modular import gmp, invert, mpz, multiply, product, running_products

# Past this, cache misses cost as much as a wider window saves.
TABLE_BYTES = 20 << 20


class FixedBase:
    """The table grows as use pays for it, so one query and a million are both served well."""

    uses_an_entry_costs = 1

    def __init__(self, base: int, modulus: int, exponent_bytes: int, expected_uses: int) -> None:
        self._base, self._modulus = mpz(base), mpz(modulus)
        self._bits = 8 * exponent_bytes
        self._uses, self._expected_uses = 0, expected_uses
        self._window = 0
        self._table: list[list[int]] = []

    def powers(self, exponents: bytes) -> list[int]:
        """Raise the base to each little-endian exponent of `exponent_bytes` bytes."""
        bits = np.unpackbits(np.frombuffer(exponents, np.uint8), bitorder="little").reshape(-1, self._bits)
        self._uses += len(bits)
        self._grow()
        padded = np.zeros((len(bits), len(self._table) * self._window), np.uint16)
        padded[:, : self._bits] = bits
        digits = padded.reshape(len(bits), -1, self._window) @ (1 << np.arange(self._window, dtype=np.uint16))
        return [self._power(exponent) for exponent in digits.tolist()]

    def _power(self, digits: list[int]) -> int:
        return product(map(list.__getitem__, self._table, digits), self._modulus)

    def _grow(self) -> None:
        entry_bytes = self._modulus.bit_length() // 8 + 96
        fitting = [w for w in range(2, 16) if ceil_div(self._bits, w) * entry_bytes << w <= TABLE_BYTES]
        # As many uses again as there have been is the best guess at what is to come.
        uses = max(2 * self._uses, self._expected_uses)
        window = min(fitting, key=lambda w: (2**w * self.uses_an_entry_costs + uses) / w)
        if window > self._window + 1 or self._window < window == fitting[-1]:
            self._window = window
            self._build()

    def _build(self) -> None:
        self._table, base = [], self._base
        for _ in range(ceil_div(self._bits, self._window)):
            self._keep(running_products([mpz(1)] + [base] * (2**self._window - 1), self._modulus))
            base = gmp.powmod(base, 2**self._window, self._modulus)

    def _keep(self, row: list[int]) -> None:
        self._table.append(row)


class FixedBaseModSquare(FixedBase):
    """Modulo m², a unit is x·(1 + y·m) for x and y below m. In a product the y just add up, so the
    multiplications are by numbers of half the size."""

    uses_an_entry_costs = 4

    def __init__(self, base: int, root: int, exponent_bytes: int, expected_uses: int) -> None:
        super().__init__(base % root**2, root**2, exponent_bytes, expected_uses)
        self._root = mpz(root)

    def _power(self, digits: list[int]) -> int:
        modulus, xs = self._modulus, [*map(list.__getitem__, self._table, digits), 1]
        power = 1 + sum(map(list.__getitem__, self._ys, digits)) * self._root
        for first, second in zip(xs[0::2], xs[1::2], strict=False):
            power = first * second * power % modulus
        return power

    def _build(self) -> None:
        self._ys: list[list[int]] = []
        super()._build()

    def _keep(self, row: list[int]) -> None:
        highs, xs = zip(*(divmod(entry, self._root) for entry in row), strict=True)
        self._table.append(list(xs))
        self._ys.append(multiply(highs, invert(xs, self._root), self._root))

"""The one source of secret randomness, which every party is handed."""

import hashlib
import math
import os
from typing import NoReturn

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ...arithmetic import ceil_div
from ...errors import UsageError

KAPPA = 40
"""Every additive mask has this many bits more than the value it hides."""


class Unshared:
    """Holds values that may be used once, so it cannot be copied, pickled or used after a fork."""

    def __init__(self) -> None:
        self._process = os.getpid()

    def __reduce__(self) -> NoReturn:
        raise UsageError(f"a {type(self).__name__} holds one-time randomness and cannot be copied")

    def refuse_forks(self) -> None:
        """Raise `UsageError` in any process but the one that made it."""
        if self._process != os.getpid():
            raise UsageError("one-time randomness cannot be used after a fork; connect again in the child")


class Entropy:
    """Draws from the operating system's randomness. A subclass replaces `read` and `split`."""

    seeded = False

    def read(self, size: int) -> bytes:
        """Return `size` random bytes."""
        return os.urandom(size)

    def split(self) -> "Entropy":
        """Return an independent source, so that work done ahead of time cannot reorder anyone's draws."""
        return self

    def integers(self, count: int, bits: int) -> list[int]:
        """Return `count` uniform integers from 0 up to 2^bits."""
        size = ceil_div(bits, 8)
        data, spare_bits = self.read(count * size), 8 * size - bits
        if 0 < size <= 8 and count > 16:
            # numpy is faster, once there are enough numbers to pay for setting it up.
            padded = np.zeros((count, 8), np.uint8)
            padded[:, 8 - size :] = np.frombuffer(data, np.uint8).reshape(count, size)
            return (padded.view(">u8").ravel() >> np.uint64(spare_bits)).tolist()
        return [int.from_bytes(data[i * size : (i + 1) * size]) >> spare_bits for i in range(count)]

    def below(self, count: int, limit: int) -> list[int]:
        """Return `count` exactly uniform integers from 0 up to, but not including, `limit`."""
        if limit < 1:
            raise UsageError(f"no number from 0 up is below {limit}")
        kept: list[int] = []
        while len(kept) < count:
            kept += [n for n in self.integers(count - len(kept), limit.bit_length()) if n < limit]
        return kept

    def words(self, *shape: int) -> np.ndarray:
        """Return a read-only array of uniform unsigned 64-bit integers."""
        return np.frombuffer(self.read(8 * int(math.prod(shape))), "<u8").reshape(shape)

    def permutations(self, count: int, length: int) -> np.ndarray:
        """Return `count` uniform permutations, one a row. It sorts 128-bit keys, which all but never tie."""
        return np.lexsort(self.words(2, count, length))


class Seeded(Entropy, Unshared):
    """Draws from a stream cipher, so that a simulation repeats. Anyone with the seed knows every secret."""

    seeded = True

    def __init__(self, seed: int | str | bytes) -> None:
        super().__init__()
        key = hashlib.sha256(repr(seed).encode()).digest()
        self._stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()

    def read(self, size: int) -> bytes:
        self.refuse_forks()
        return self._stream.update(bytes(size))

    def split(self) -> "Seeded":
        return Seeded(self.read(32))

"""Linearly homomorphic encryption under RLWE (Brakerski, Crypto 2012; Fan and Vercauteren, 2012).

The ring is Z_q[X]/(X^N + 1), and plaintexts are modulo t. Both q and t are powers of two, and Δ = q/t.
A ciphertext of m under the ternary secret s is a pair (a, b) whose *phase* b − a·s is Δ·m plus small noise.
A fresh a is uniform, and travels as the seed that it is expanded from. A public key is a ciphertext of 0.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ...arithmetic import ceil_div
from ...errors import PeerError
from ..crypto import polynomials, wide
from ..crypto.entropy import Entropy
from ..crypto.polynomials import Matrix

MOST_MODULUS_BITS = {4096: 109, 8192: 218}
"""For each degree: the Homomorphic Encryption Security Standard's limit at 128 bits, for ternary secrets."""

LARGEST_ERROR = 21
"""An error is the heads in 42 tosses, less 21. Its deviation is 3.24, and the standard asks for 3.19."""

SEED_BYTES = 32


@dataclass(frozen=True)
class Parameters:
    """The sizes of one instance of the scheme. All but the degree are in bits."""

    degree: int
    plain_bits: int
    modulus_bits: int
    limb_bits: int
    """A ciphertext is cut into limbs of this width, so that its products with plaintexts are exact."""
    a_bits: int
    """How much of each coefficient of a reply's a is sent."""
    b_bits: int
    """The same for its b."""

    @property
    def scale_bits(self) -> int:
        """The logarithm of Δ."""
        return self.modulus_bits - self.plain_bits

    @property
    def flood_bits(self) -> int:
        """The flooding noise spans Δ/2, which leaves a margin of Δ/4 on either side."""
        return self.scale_bits - 1

    @property
    def limbs(self) -> int:
        """How many limbs a ciphertext's coefficient has."""
        return ceil_div(self.modulus_bits, self.limb_bits)


def expand(seed: bytes, *shape: int) -> np.ndarray:
    """Stretch a seed into uniform words, with AES-256 in counter mode."""
    size = 8 * math.prod(shape)
    stream = np.empty(size + 16, np.uint8)  # The library asks for a block to spare.
    Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor().update_into(bytes(size), stream.data)
    return stream[:size].view("<u8").reshape(shape)


def uniform(entropy: Entropy, bits: int, *shape: int) -> np.ndarray:
    """Draw numbers below 2^bits, as words."""
    return wide.reduce(expand(entropy.read(SEED_BYTES), wide.word_count(bits), *shape), bits)


def ternary(entropy: Entropy, *shape: int) -> np.ndarray:
    """Draw from −1, 0 and 1, each with a probability within 2^-64 of a third."""
    (words,) = uniform(entropy, 64, *shape)
    third = 2**64 // 3
    return (words > 2 * third).view(np.int8) - (words < third).view(np.int8)


def errors(entropy: Entropy, *shape: int) -> np.ndarray:
    """Draw from the centred binomial distribution."""
    (tosses,) = uniform(entropy, 2 * LARGEST_ERROR, *shape)
    return np.bitwise_count(tosses).view(np.int8) - LARGEST_ERROR


def _expand_a(parameters: Parameters, seed: bytes, count: int) -> np.ndarray:
    return expand(seed, wide.word_count(parameters.modulus_bits), count, parameters.degree)


def secret_limb_bits(degree: int) -> int:
    """Return the width of the limbs whose products with a ternary polynomial are exact."""
    return polynomials.widest_limb(degree, 1, polynomials.root_above(degree))


class SecretKey:
    """A ternary secret, which encrypts polynomials and decrypts replies."""

    def __init__(self, parameters: Parameters, entropy: Entropy) -> None:
        self.parameters = parameters
        self._spectrum = polynomials.transform(ternary(entropy, parameters.degree))
        self._width = secret_limb_bits(parameters.degree)

    def encrypt(self, messages: np.ndarray, entropy: Entropy) -> tuple[bytes, bytes]:
        """Encrypt each row of a uint64 array. Return the seed of the a's, and the b's as bytes."""
        bits, seed = self.parameters.modulus_bits, entropy.read(SEED_BYTES)
        b = self._times_secret(_expand_a(self.parameters, seed, len(messages)), bits)
        b[0] += errors(entropy, *messages.shape)
        wide.add(b, self._width, messages[None], self.parameters.scale_bits)
        return seed, wide.to_bytes(wide.join(b, self._width, bits, bits), bits)

    def phases(self, a: np.ndarray, b: np.ndarray, stride: int, wanted: np.ndarray, keep: int) -> np.ndarray:
        """Return b − a·s at a reply's wanted coefficients, rounded to its highest `keep` bits, as words."""
        bits = self.parameters.a_bits
        phases = -_pick(self._times_secret(a, bits, stride), wanted)
        wide.add(phases, self._width, b, bits - self.parameters.b_bits)
        return wide.join(phases, self._width, bits, keep)

    def _times_secret(self, words: np.ndarray, bits: int, stride: int = 1) -> np.ndarray:
        spectra = polynomials.transform(wide.split(words, self._width, bits))
        spectra *= self._spectrum
        return polynomials.coefficients(spectra, stride)


def load(parameters: Parameters, seed: bytes, data: bytes, count: int) -> Iterator[np.ndarray]:
    """Check a peer's fresh ciphertexts. Then yield each one as the spectra of its limbs: a's, then b's."""
    if len(seed) != SEED_BYTES:
        raise PeerError(f"a polynomial's seed has {len(seed)} bytes where {SEED_BYTES} were due")
    b = wide.from_bytes(data, parameters.modulus_bits, (count, parameters.degree))
    a = _expand_a(parameters, seed, count)
    for index in range(count):
        both = np.stack([a[:, index], b[:, index]], axis=1)
        limbs = wide.split(both, parameters.limb_bits, parameters.modulus_bits).swapaxes(0, 1)
        yield polynomials.transform(limbs).reshape(2 * parameters.limbs, -1)


class Products:
    """Re-randomised ciphertexts Σ p_j·(a_j, b_j) + u·(a₀, b₀) + (e, 0), one for each row p of `plaintexts`.

    The last row of `ciphertexts` is the public key (a₀, b₀). The last column of `plaintexts` is spare, and
    takes each fresh u. Of b only the wanted coefficients are computed, and only those can be decrypted.
    """

    def __init__(
        self,
        parameters: Parameters,
        plaintexts: Matrix,
        ciphertexts: Matrix,
        stride: int,
        wanted: np.ndarray,
        entropy: Entropy,
    ) -> None:
        self._parameters, shape = parameters, (plaintexts.rows, parameters.degree)
        plaintexts.put(slice(None), -1, polynomials.transform(ternary(entropy, *shape)))
        a, b = np.split(plaintexts @ ciphertexts, 2, axis=1)
        self._b = _pick(polynomials.coefficients(b, stride).swapaxes(0, 1), wanted)
        # Each a is final, so it is rounded at once, while it is in the processor's cache.
        rounded = []
        for spectra, e in zip(a, errors(entropy, *shape), strict=True):
            limbs = polynomials.coefficients(spectra)
            limbs[0] += e
            rounded.append(self._round(limbs, parameters.a_bits))
        self._a = np.stack(rounded, axis=1)

    def add_plaintext(self, values: np.ndarray) -> None:
        """Add a uint64 to each coefficient's plaintext."""
        wide.add(self._b, self._parameters.limb_bits, values[None], self._parameters.scale_bits)

    def flood(self, entropy: Entropy) -> None:
        """Add noise that is uniform in [−Δ/4, Δ/4) to each coefficient."""
        width, bits = self._parameters.limb_bits, self._parameters.flood_bits
        wide.add(self._b, width, uniform(entropy, bits, *self._b.shape[1:]))
        limb, offset = divmod(bits - 1, width)
        self._b[limb] -= 1 << offset

    def rounded(self) -> tuple[bytes, bytes]:
        """Return a and b as bytes, without the low bits that decryption does not need."""
        a_bits, b_bits = self._parameters.a_bits, self._parameters.b_bits
        return wide.to_bytes(self._a, a_bits), wide.to_bytes(self._round(self._b, b_bits), b_bits)

    def _round(self, limbs: np.ndarray, keep: int) -> np.ndarray:
        return wide.join(limbs, self._parameters.limb_bits, self._parameters.modulus_bits, keep)


def _pick(limbs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the wanted coefficients, which are counted through one polynomial after another."""
    return limbs.reshape(len(limbs), -1).take(wanted, axis=1)

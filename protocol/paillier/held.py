"""The two forms in which a vector is held under Paillier. `bits` is public, and bounds its magnitude."""

from dataclasses import dataclass

from ..crypto.ciphertexts import Ciphertexts


@dataclass(frozen=True, repr=False)
class Encrypted:
    """A vector of `count` values, of which the server has the `ciphertexts` and the client has None."""

    count: int
    bits: int
    ciphertexts: Ciphertexts | None = None


@dataclass(frozen=True, repr=False)
class Masked:
    """A vector for which the client's `numbers` are the values plus masks, and the server's are the masks."""

    numbers: list[int]
    bits: int


Held = Encrypted | Masked

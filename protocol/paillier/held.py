"""The two forms in which a vector is held under Paillier. `bits` is public, and bounds its magnitude."""

from dataclasses import dataclass

from ..crypto.ciphertexts import Ciphertexts


@dataclass(frozen=True, repr=False)
class Encrypted:
    """The server has ciphertexts of `count` values. The client has None."""

    count: int
    bits: int
    ciphertexts: Ciphertexts | None = None


@dataclass(frozen=True, repr=False)
class Masked:
    """The client's `numbers` are the values plus their masks, and the server's are the masks."""

    numbers: list[int]
    bits: int


Held = Encrypted | Masked

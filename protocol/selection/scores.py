"""The forms in which two parties hold a vector that neither knows. `bits` is always public."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ..crypto.ciphertexts import Ciphertexts


@dataclass(frozen=True, repr=False)
class Encrypted:
    """The server has Paillier ciphertexts of `count` values, each of magnitude below 2^bits."""

    count: int
    bits: int
    ciphertexts: "Ciphertexts | None" = None


@dataclass(frozen=True, repr=False)
class Masked:
    """The client has each value plus a mask, and the server has the masks."""

    numbers: list[int]
    bits: int


@dataclass(frozen=True, repr=False)
class Shares:
    """The two parties' words add up to the values modulo 2^bits."""

    words: np.ndarray
    bits: int


Scores = Encrypted | Masked | Shares

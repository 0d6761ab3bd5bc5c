"""The RLWE product as an audit runs it: with the real parameters, and with its noise in view."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ..protocol.core.party import Steps
from ..protocol.crypto.wide import WORD
from ..protocol.lattice.layout import Layout, ProductShape
from ..protocol.lattice.product import RlweProduct
from ..protocol.lattice.rlwe import SecretKey

T = TypeVar("T")


class AuditedRlweProduct(RlweProduct):
    """Shows the key holder the noise of each coefficient that it can decrypt, beside the plaintext.

    Replies travel unrounded. Rounding would bury a leak too deep for a few hundred runs to find, yet not
    remove it. The real reply is a function of this one, so it gives away no more.
    """

    def layout(self, shape: ProductShape, batch: int) -> Layout:
        """Return the real layout, except that no bit of a reply is dropped."""
        layout = super().layout(shape, batch)
        bits = layout.parameters.modulus_bits
        return replace(layout, parameters=replace(layout.parameters, a_bits=bits, b_bits=bits))

    def once(self, slot: Hashable, layout: Layout, make: Callable[[], Steps[T]]) -> Steps[T]:
        """Keep nothing, because an audit changes the model between the runs of one connection."""
        with self.party.phase("keys"):
            return (yield from make())

    def decrypt(self, layout: Layout, key: SecretKey, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Open each coefficient's signed noise, and its size in bits, on the way to the plaintexts."""
        parameters = layout.parameters
        wanted = layout.packing.wanted(*b.shape[1:])
        words = key.phases(a, b, layout.packing.stride, wanted, keep=parameters.modulus_bits)
        scale = 1 << parameters.scale_bits
        numbers: list[list[int]] = words.reshape(len(words), -1).T.tolist()
        phases = [sum(word << (WORD * index) for index, word in enumerate(number)) for number in numbers]
        # A phase is the plaintext times the scale, plus the noise.
        noise = [(phase + scale // 2) % scale - scale // 2 for phase in phases]
        self.party.opened("noise", noise)
        self.party.opened("noise-bits", [value.bit_length() for value in noise])
        return super().decrypt(layout, key, a, b)

"""Chooses the direction, ring and packing of an RLWE product from its public shape.

Both parties must make the same choice on any machine, so all of this is integer arithmetic. The constants
are part of the protocol: with other ones, the two ends would expect different messages.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from ...arithmetic import ceil_div
from ..crypto.entropy import KAPPA
from ..crypto.polynomials import root_above, widest_limb
from .layout import Layout, ProductShape
from .packing import Packing
from .rlwe import LARGEST_ERROR, MOST_MODULUS_BITS, Parameters

MOST_BITS = 60
MOST_LENGTH = 1 << 28
"""No matrix has more rows or more columns."""
NARROWEST_LIMB = 8
NARROWEST_DIGIT = 8

LARGE_BATCH = 16
"""A matrix has one layout for batches of this size or more and one for smaller ones, so keys last."""
TYPICAL_BATCH = 64
"""The layout for large batches is the cheapest for this size."""

MOST_MODEL_BYTES = 4 << 20
"""A model that would be larger when encrypted stays with the server."""
MOST_BATCH_MEMORY = 128 << 20
"""Packing several inputs together multiplies the transformed matrix, but not past this."""

LINK_BYTES_A_MICROSECOND = 50
"""Time and traffic are weighed against each other as on a link of 400 Mbit/s."""


class Digits(NamedTuple):
    """One way to cut the evaluator's values, and the bounds that follow from it."""

    number: int
    bits: int
    largest: int
    """The greatest size of one digit."""
    total: int
    """The greatest sum of the sizes of a vector's digits."""


def choose(shape: ProductShape, batch: int, server_holds_key: bool | None = None) -> Layout | None:
    """Return the cheapest safe layout, in the given direction or in either, or None if there is none."""
    return _cheapest(shape, TYPICAL_BATCH if batch >= LARGE_BATCH else 1, server_holds_key)


@lru_cache(256)
def _cheapest(shape: ProductShape, batch: int, server_holds_key: bool | None) -> Layout | None:
    queries = 64 if batch == 1 else 8

    def price_of_a_connection(layout: Layout) -> int:
        cost = layout.cost(batch)
        set_up = 2 * cost.first_bytes + layout.kept_bytes // 20
        return set_up + queries * (cost.bytes + LINK_BYTES_A_MICROSECOND * cost.microseconds)

    allowed = [
        layout for layout in layouts(shape, batch) if server_holds_key in (None, layout.server_holds_key)
    ]
    return min(allowed, key=price_of_a_connection, default=None)


def layouts(shape: ProductShape, batch: int) -> Iterator[Layout]:
    """Yield every safe layout that is worth considering."""
    if not _is_within_limits(shape):
        return
    choices = product(
        MOST_MODULUS_BITS, (True, False), _powers_of_two(batch), _powers_of_two(max(shape.rows, 2))
    )
    for degree, server_holds_key, inputs, rows in choices:
        stride = degree // (inputs * rows)
        if not 1 <= stride <= degree // 2:
            continue
        per_ciphertext, per_plaintext = (rows, inputs) if server_holds_key else (inputs, rows)
        for digits in _ways_to_cut(shape, server_holds_key):
            packing = Packing(
                per_ciphertext, per_plaintext, stride, shape.columns, digits.number, digits.bits
            )
            if parameters := _parameters(shape, packing, digits):
                layout = Layout(shape, server_holds_key, packing, parameters)
                if _fits_in_memory(layout):
                    yield layout


def _is_within_limits(shape: ProductShape) -> bool:
    return (
        1 <= shape.bits <= MOST_BITS
        and 1 <= shape.input_limit <= 1 << MOST_BITS
        and 1 <= shape.rows <= MOST_LENGTH
        and 1 <= shape.columns <= MOST_LENGTH
        and shape.row_weight >= 0
    )


def _fits_in_memory(layout: Layout) -> bool:
    if layout.server_holds_key:
        ciphertexts = ceil_div(layout.shape.rows, layout.rows_a_block) * layout.packing.pieces
        return ciphertexts * layout.ciphertext_bytes <= MOST_MODEL_BYTES
    return layout.inputs_a_block == 1 or layout.kept_bytes <= MOST_BATCH_MEMORY


def _powers_of_two(count: int) -> list[int]:
    """Return the powers of two up to the first that holds `count`, or that fills the largest ring."""
    most = min(count, max(MOST_MODULUS_BITS))
    return [1 << exponent for exponent in range((most - 1).bit_length() + 1)]


def _ways_to_cut(shape: ProductShape, server_holds_key: bool) -> Iterator[Digits]:
    """Yield the evaluator's values whole, and then in ever more digits."""
    if server_holds_key:
        largest = min(shape.input_limit, 1 << shape.bits) - 1
        whole = Digits(1, largest.bit_length(), largest, largest * shape.columns)
    else:
        largest = min(shape.row_weight, 1 << (shape.bits - 1))
        whole = Digits(1, shape.bits, largest, min(shape.row_weight, largest * shape.columns))
    yield whole
    for number in range(2, whole.bits // NARROWEST_DIGIT + 1):
        bits = ceil_div(whole.bits, number)
        largest = (1 << bits) - 1
        if largest < whole.largest:
            yield Digits(number, bits, largest, largest * number * shape.columns)


def _parameters(shape: ProductShape, packing: Packing, digits: Digits) -> Parameters | None:
    """Size the scheme for the worst case, as the docstring of product.py derives it."""
    degree, vectors = packing.degree, packing.per_plaintext
    noise = LARGEST_ERROR * (vectors * digits.total + 2 * degree)
    flood_bits = KAPPA + (shape.rows * noise).bit_length()
    modulus_bits = shape.bits + flood_bits + 1
    if modulus_bits > MOST_MODULUS_BITS[degree]:
        return None

    # The Euclidean norms of the plaintexts of one reply add up to this at most. The last term is for u.
    values = vectors * min(packing.stride, packing.columns * packing.digits)
    if_all_largest = packing.pieces * digits.largest * root_above(values)
    norm = min(vectors * digits.total, if_all_largest) + root_above(degree)
    widest = widest_limb(degree, packing.pieces + 1, norm)
    if widest < NARROWEST_LIMB:
        return None
    limb_bits = ceil_div(modulus_bits, ceil_div(modulus_bits, widest))

    # Rounding a then moves the phase by Δ/8 at most, and rounding b by Δ/16.
    a_bits = shape.bits + degree.bit_length() + 1
    b_bits = shape.bits + 3
    return Parameters(degree, shape.bits, modulus_bits, limb_bits, a_bits, b_bits)

"""Chooses the direction, ring and packing of an RLWE product from its public shape, and says what it costs.

Both parties must make the same choice on any machine, so all of this is integer arithmetic. The constants
are part of the protocol: with other ones, the two ends would expect different messages.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

from ...arithmetic import ceil_div
from ..crypto.entropy import KAPPA
from ..crypto.polynomials import root_above, widest_limb
from ..crypto.words import byte_size
from .packing import Packing
from .rlwe import LARGEST_ERROR, MOST_MODULUS_BITS, Parameters, secret_limb_bits

MOST_BITS = 60
MOST_LENGTH = 1 << 28
"""No matrix has more rows or more columns."""
NARROWEST_LIMB = 8
NARROWEST_DIGIT = 8

LARGE_BATCH = 16
"""A matrix has one layout for batches of this size or more and one for smaller ones, so keys last."""

MOST_MODEL_BYTES = 4 << 20
"""A model that would be larger when encrypted stays with the server."""
MOST_BATCH_MEMORY = 128 << 20
"""Packing several inputs together multiplies the transformed matrix, but not past this."""

FRAME_BYTES = 1 << 18
REPLIES_A_FRAME = 8
FRAMING = 80
"""About how many bytes a message has beside its coefficients."""


@dataclass(frozen=True)
class ProductShape:
    """All that is public about a product x @ weights.T."""

    rows: int
    columns: int
    input_limit: int
    """The client's values lie in [0, input_limit)."""
    row_weight: int
    """In each row of the server's matrix, the absolute values add up to no more than this."""
    bits: int
    """The shares are modulo 2^bits."""


@dataclass(frozen=True)
class Estimate:
    """What one product costs."""

    bytes: int
    """The traffic of this batch, in both directions."""
    first_bytes: int
    """The key and any encrypted model. They go once for small batches, and once for large ones."""
    flights: int
    """1 if only the client sends, and 2 if the server answers. A model's first sending is one more."""
    memory: int
    """The bytes that the busier party holds, for the connection and for this batch."""
    microseconds: int
    """A rough figure for the processor time of both parties together, once the keys are in place."""


@dataclass(frozen=True)
class Layout:
    """One way to compute a product."""

    shape: ProductShape
    server_holds_key: bool
    packing: Packing
    parameters: Parameters

    @property
    def inputs_a_block(self) -> int:
        """How many inputs one frame of replies covers."""
        return self._plaintext_block if self.server_holds_key else self.packing.per_ciphertext

    @property
    def rows_a_block(self) -> int:
        """How many rows of the matrix one frame of replies covers."""
        return self.packing.per_ciphertext if self.server_holds_key else self._plaintext_block

    @property
    def ciphertext_bytes(self) -> int:
        """The size of a fresh ciphertext."""
        return self.parameters.degree * byte_size(self.parameters.modulus_bits)

    @property
    def ciphertexts_a_frame(self) -> int:
        """How many fresh ciphertexts travel together."""
        return FRAME_BYTES // self.ciphertext_bytes

    @property
    def kept_bytes(self) -> int:
        """The size of the spectra that the evaluator keeps for the connection."""
        matrix = self._groups(1)[1] * (self.packing.pieces + 1)
        limbs = 2 * self.parameters.limbs
        spectra = limbs + (matrix * limbs if self.server_holds_key else matrix)
        return spectra * 8 * self.parameters.degree

    def reply_bytes(self, polynomials: int, coefficients: int) -> int:
        """Return the size of replies that hold so many inner products."""
        a_bytes = self.parameters.degree * byte_size(self.parameters.a_bits)
        return polynomials * a_bytes + coefficients * byte_size(self.parameters.b_bits)

    def estimate(self, batch: int) -> Estimate:
        """Return what a batch costs in this layout."""
        parameters, pieces, rows = self.parameters, self.packing.pieces, self.shape.rows
        input_groups, row_groups = self._groups(batch)
        replies = input_groups * row_groups
        frames = ceil_div(batch, self.inputs_a_block) * ceil_div(rows, self.rows_a_block)
        returned = self.reply_bytes(replies, batch * rows) + frames * FRAMING
        encrypted = pieces * self.ciphertext_bytes + ceil_div(pieces, self.ciphertexts_a_frame) * FRAMING
        key = self.ciphertext_bytes + FRAMING

        # Microseconds as measured at degree 4,096, where a transform with its limb's handling takes 20.
        limbs = parameters.limbs
        work = replies * (100 + 40 * limbs + pieces * limbs) + frames * (500 + 2 * pieces * limbs)
        spectra = 6 * limbs * REPLIES_A_FRAME
        if self.server_holds_key:
            work += input_groups * pieces * 20
            spectra += pieces * min(input_groups, REPLIES_A_FRAME)
            sent, first, flights, waiting = returned, key + row_groups * encrypted, 1, 0
        else:
            key_limbs = ceil_div(parameters.modulus_bits, secret_limb_bits(parameters.degree))
            work += input_groups * pieces * (40 + 40 * key_limbs + 40 * limbs)
            spectra += pieces * 2 * limbs
            sent, first, flights, waiting = returned + input_groups * encrypted, key, 2, returned
        memory = self.kept_bytes + spectra * 8 * parameters.degree + waiting + 8 * batch * rows
        return Estimate(sent, first, flights, memory, work * parameters.degree // 4096)

    @property
    def _plaintext_block(self) -> int:
        return self.packing.per_plaintext * REPLIES_A_FRAME

    def _groups(self, batch: int) -> tuple[int, int]:
        """Return how many groups the inputs make, and how many the rows do."""
        inputs, rows = self.packing.per_ciphertext, self.packing.per_plaintext
        if self.server_holds_key:
            inputs, rows = rows, inputs
        return ceil_div(batch, inputs), ceil_div(self.shape.rows, rows)


def estimate(shape: ProductShape, batch: int) -> Estimate | None:
    """Return what `RlweProduct` costs for a batch, or None if the shape has no safe parameters."""
    layout = choose(shape, batch)
    return layout.estimate(batch) if layout else None


def choose(shape: ProductShape, batch: int, server_holds_key: bool | None = None) -> Layout | None:
    """Return the cheapest safe layout, in the given direction or in either, or None if there is none."""
    return _cheapest(shape, 64 if batch >= LARGE_BATCH else 1, server_holds_key)


@lru_cache(256)
def _cheapest(shape: ProductShape, batch: int, server_holds_key: bool | None) -> Layout | None:
    def cost(layout: Layout) -> int:
        """In the time that a byte takes at 400 Mbit/s, over a connection of 64 single inputs or 8 batches."""
        estimate = layout.estimate(batch)
        once = 2 * estimate.first_bytes + layout.kept_bytes // 20
        return (64 if batch == 1 else 8) * (estimate.bytes + 50 * estimate.microseconds) + once

    allowed = [
        layout for layout in layouts(shape, batch) if server_holds_key in (None, layout.server_holds_key)
    ]
    return min(allowed, key=cost, default=None)


def layouts(shape: ProductShape, batch: int) -> Iterator[Layout]:
    """Yield every safe layout that is worth considering."""
    if not (
        1 <= shape.bits <= MOST_BITS
        and 1 <= shape.input_limit <= 1 << MOST_BITS
        and 1 <= shape.rows <= MOST_LENGTH
        and 1 <= shape.columns <= MOST_LENGTH
        and shape.row_weight >= 0
    ):
        return
    row_counts = _powers_of_two(max(shape.rows, 2))
    choices = product(MOST_MODULUS_BITS, (True, False), _powers_of_two(batch), row_counts)
    for degree, server_holds_key, inputs, rows in choices:
        stride = degree // (inputs * rows)
        if not 1 <= stride <= degree // 2:
            continue
        groups = (rows, inputs) if server_holds_key else (inputs, rows)
        for digits, digit_bits, peak, weight in _evaluator_bounds(shape, server_holds_key):
            packing = Packing(*groups, stride, shape.columns, digits, digit_bits)
            if parameters := _parameters(shape, packing, peak, weight):
                layout = Layout(shape, server_holds_key, packing, parameters)
                if _fits(layout, inputs):
                    yield layout


def _fits(layout: Layout, inputs_a_group: int) -> bool:
    if layout.server_holds_key:
        ciphertexts = ceil_div(layout.shape.rows, layout.rows_a_block) * layout.packing.pieces
        return ciphertexts * layout.ciphertext_bytes <= MOST_MODEL_BYTES
    return inputs_a_group == 1 or layout.kept_bytes <= MOST_BATCH_MEMORY


def _powers_of_two(count: int) -> list[int]:
    """Return them up to the first that holds `count`, or fills the largest ring."""
    return [1 << n for n in range((min(count, max(MOST_MODULUS_BITS)) - 1).bit_length() + 1)]


def _evaluator_bounds(shape: ProductShape, server_holds_key: bool) -> Iterator[tuple[int, int, int, int]]:
    """Yield each way to cut the evaluator's values: digits, their bits, the largest, and a vector's sum."""
    if server_holds_key:
        peak = min(shape.input_limit, 1 << shape.bits) - 1
        weight, bits = peak * shape.columns, peak.bit_length()
    else:
        peak = min(shape.row_weight, 1 << shape.bits - 1)
        weight, bits = min(shape.row_weight, peak * shape.columns), shape.bits
    yield 1, bits, peak, weight
    for digits in range(2, bits // NARROWEST_DIGIT + 1):
        digit_bits = ceil_div(bits, digits)
        if (largest := (1 << digit_bits) - 1) < peak:
            yield digits, digit_bits, largest, largest * digits * shape.columns


def _parameters(shape: ProductShape, packing: Packing, peak: int, weight: int) -> Parameters | None:
    """Size the scheme for the worst case, as the docstring of product.py derives it."""
    degree, vectors = packing.degree, packing.per_plaintext
    noise = LARGEST_ERROR * (vectors * weight + 2 * degree)
    flood_bits = KAPPA + (shape.rows * noise).bit_length()
    modulus_bits = shape.bits + flood_bits + 1
    if modulus_bits > MOST_MODULUS_BITS[degree]:
        return None

    # The Euclidean norms of the plaintexts of one reply add up to this at most. The last term is for u.
    values = vectors * min(packing.stride, packing.columns * packing.digits)
    norm = min(vectors * weight, packing.pieces * peak * root_above(values)) + root_above(degree)
    widest = widest_limb(degree, packing.pieces + 1, norm)
    if widest < NARROWEST_LIMB:
        return None
    limb_bits = ceil_div(modulus_bits, ceil_div(modulus_bits, widest))

    # Rounding a then moves the phase by Δ/8 at most, and rounding b by Δ/16.
    a_bits = shape.bits + degree.bit_length() + 1
    b_bits = shape.bits + 3
    return Parameters(degree, shape.bits, modulus_bits, limb_bits, a_bits, b_bits)

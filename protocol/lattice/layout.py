"""One way to compute an RLWE product, and what it costs. planner.py chooses among them."""

from dataclasses import dataclass

from ...arithmetic import ceil_div
from ..core.session import batches
from ..crypto.words import byte_size
from .packing import Packing
from .rlwe import Parameters, secret_limb_bits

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
class ProductCost:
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
    """The direction, packing and ring of a product."""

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
        _, row_groups = self._groups(1)
        polynomials = row_groups * (self.packing.pieces + 1)
        each_ciphertext = 2 * self.parameters.limbs
        model = polynomials * each_ciphertext if self.server_holds_key else polynomials
        return (model + each_ciphertext) * self._spectrum_bytes

    def reply_bytes(self, polynomials: int, coefficients: int) -> int:
        """Return the size of replies that hold so many inner products."""
        a_bytes = self.parameters.degree * byte_size(self.parameters.a_bits)
        return polynomials * a_bytes + coefficients * byte_size(self.parameters.b_bits)

    def input_blocks(self, batch: int) -> list[slice]:
        """Cut a batch into the blocks that one frame of replies covers."""
        return batches(batch, self.inputs_a_block)

    def row_blocks(self) -> list[slice]:
        """Cut the matrix likewise."""
        return batches(self.shape.rows, self.rows_a_block)

    def cost(self, batch: int) -> ProductCost:
        """Return what a batch costs in this layout."""
        input_groups, row_groups = self._groups(batch)
        inner_products = batch * self.shape.rows
        replies = self.reply_bytes(input_groups * row_groups, inner_products) + self._frames(batch) * FRAMING
        pieces, key = self.packing.pieces, self.ciphertext_bytes + FRAMING
        encrypted_group = (
            pieces * self.ciphertext_bytes + ceil_div(pieces, self.ciphertexts_a_frame) * FRAMING
        )
        memory = self.kept_bytes + self._working_spectra(batch) * self._spectrum_bytes + 8 * inner_products
        microseconds = self._microseconds(batch)
        if self.server_holds_key:
            return ProductCost(replies, key + row_groups * encrypted_group, 1, memory, microseconds)
        # The server holds its replies back until the client has sent all.
        return ProductCost(replies + input_groups * encrypted_group, key, 2, memory + replies, microseconds)

    def _microseconds(self, batch: int) -> int:
        """The factors were measured at degree 4,096, where a transform with its limb's handling takes 20."""
        degree, limbs, pieces = self.parameters.degree, self.parameters.limbs, self.packing.pieces
        input_groups, row_groups = self._groups(batch)
        each_reply = 100 + 40 * limbs + pieces * limbs
        each_frame = 500 + 2 * pieces * limbs
        if self.server_holds_key:
            each_piece = 20
        else:
            key_limbs = ceil_div(self.parameters.modulus_bits, secret_limb_bits(degree))
            each_piece = 40 + 40 * key_limbs + 40 * limbs
        for_inputs = input_groups * (row_groups * each_reply + pieces * each_piece)
        return (for_inputs + self._frames(batch) * each_frame) * degree // 4096

    def _working_spectra(self, batch: int) -> int:
        """Return how many spectra the evaluator holds for one frame of replies: theirs, and the inputs'."""
        limbs, pieces = self.parameters.limbs, self.packing.pieces
        input_groups, _ = self._groups(batch)
        each_piece = min(input_groups, REPLIES_A_FRAME) if self.server_holds_key else 2 * limbs
        return 6 * limbs * REPLIES_A_FRAME + pieces * each_piece

    def _frames(self, batch: int) -> int:
        return ceil_div(batch, self.inputs_a_block) * ceil_div(self.shape.rows, self.rows_a_block)

    @property
    def _spectrum_bytes(self) -> int:
        return 8 * self.parameters.degree

    @property
    def _plaintext_block(self) -> int:
        return self.packing.per_plaintext * REPLIES_A_FRAME

    def _groups(self, batch: int) -> tuple[int, int]:
        """Return how many groups the inputs make, and how many the rows do."""
        inputs, rows = self.packing.per_ciphertext, self.packing.per_plaintext
        if self.server_holds_key:
            inputs, rows = rows, inputs
        return ceil_div(batch, inputs), ceil_div(self.shape.rows, rows)

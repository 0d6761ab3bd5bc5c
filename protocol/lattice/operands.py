"""Checks a party's own operand against the public shape, and transforms the evaluator's.

The noise bound rests on the shape, so a value outside it would weaken the flooding or spoil the result.
"""

import numpy as np

from ...arithmetic import ceil_div
from ...errors import UsageError
from ..core.session import batches
from ..crypto import polynomials
from ..crypto.polynomials import Matrix
from .layout import ProductShape
from .packing import Packing

POLYNOMIALS_IN_CACHE = 16


def checked_inputs(x: np.ndarray, shape: ProductShape) -> np.ndarray:
    """Return the client's inputs modulo 2^bits."""
    x = _integers(x, (len(x), shape.columns), "inputs")
    if x.size and not 0 <= int(x.min()) <= int(x.max()) < shape.input_limit:
        raise UsageError(f"the inputs of this product must lie from 0 to {shape.input_limit - 1:,}")
    if shape.input_limit > 1 << shape.bits:
        return x.astype(np.int64) & ((1 << shape.bits) - 1)
    return x


def checked_weights(weights: np.ndarray, shape: ProductShape) -> np.ndarray:
    """Return the server's weights, each as its residue modulo 2^bits that is nearest to zero."""
    weights = _integers(weights, (shape.rows, shape.columns), "weights")
    half = 1 << (shape.bits - 1)
    if int(weights.min()) < -half or int(weights.max()) > half:
        # Shifting up and down again extends the sign.
        spare = 64 - shape.bits
        weights = weights.astype(np.int64) << spare >> spare
    # Sums over this many columns cannot overflow.
    spans = batches(shape.columns, 1 << (63 - shape.bits))
    for row in weights:
        sizes = np.abs(row, dtype=np.int64)
        if sum(int(sizes[span].sum()) for span in spans) > shape.row_weight:
            raise UsageError(f"a row of weights has absolute values that add up to over {shape.row_weight:,}")
    return weights


def _integers(values: np.ndarray, shape: tuple[int, int], name: str) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype.kind not in "biu" or values.shape != shape:
        raise UsageError(
            f"the {name} must be integers of shape {shape}, not {values.dtype} of {values.shape}"
        )
    return values


def plaintexts(packing: Packing, vectors: np.ndarray) -> Matrix:
    """Pack and transform the evaluator's vectors. Each group of them gets a row, with a spare column."""
    matrix = Matrix(ceil_div(len(vectors), packing.per_plaintext), packing.pieces + 1, packing.degree)
    for row, group in enumerate(batches(len(vectors), packing.per_plaintext)):
        pieces = packing.evaluator_pieces(vectors[group])
        for some in batches(len(pieces), POLYNOMIALS_IN_CACHE):
            matrix.put(row, some, polynomials.transform(packing.evaluator_polynomials(pieces[some])))
    return matrix

"""The mean of the k nearest neighbours' targets t_i, weighted by their distances d_i.

1. Each weight is w_i = ⌊2^precision / d_i⌋.
2. If any distance is zero, those neighbours have the weight 1 and the others 0.
3. The mean is Σ w_i·t_i / Σ w_i.

The division stays inside the circuit, because either sum alone would tell the client about distances.
"""

import numpy as np

from ..core.party import Steps
from . import circuits
from .circuits import Wires, resized
from .garbling import Gates


def weighted_mean(gates: Gates, distances: Wires, targets: Wires, precision: int) -> Steps[Wires]:
    """Return the means, with the axes (bits, targets, means).

    `distances` has the axes (bits, neighbours, means), and `targets` (bits, neighbours, targets, means).
    """
    k, weight_bits, target_bits = distances.shape[1], precision + 1, len(targets)
    # 1.
    scale = resized(gates.not_(circuits.zeros_like(distances, 1)), weight_bits, shift=precision)
    reciprocals = yield from circuits.divide(gates, scale, distances, weight_bits)
    # 2.
    exact = yield from circuits.is_zero(gates, distances)
    none_exact = yield from circuits.is_zero(gates, exact)
    weights = yield from circuits.choose(gates, none_exact, reciprocals, resized(exact[None], weight_bits))
    # 3.
    weights = np.broadcast_to(weights[:, :, None], (weight_bits, *targets.shape[1:]))
    sum_bits = weight_bits + (k - 1).bit_length()
    products = yield from circuits.multiply(gates, weights, targets, sum_bits + target_bits)
    numerator = yield from circuits.total(gates, products, sum_bits + target_bits)
    denominator = yield from circuits.total(gates, weights, sum_bits)
    return (yield from circuits.divide(gates, numerator, denominator, target_bits))

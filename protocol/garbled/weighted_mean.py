"""Σ w_i·t_i / Σ w_i over the k nearest, with w_i = ⌊2^F / d_i⌋, or [d_i = 0] if any distance is zero.

The division stays inside the circuit, because either sum alone would tell the client about distances.
"""

import numpy as np

from ..core.party import Steps
from ..plan.spec import WeightedMean
from . import circuits
from .circuits import Wires, resized
from .garbling import Gates


def weighted_mean(gates: Gates, keys: Wires, shape: WeightedMean) -> Steps[Wires]:
    """A key is a distance above its targets, the first target highest. Gives a number for each target."""
    k, targets, target_bits = shape.k, shape.targets, shape.target_bits
    distances = keys[targets * target_bits :]
    weight_bits = len(distances) + target_bits + 1
    one = resized(gates.constant(np.ones((1, k), np.uint8)), weight_bits, shift=weight_bits - 1)
    reciprocals = yield from circuits.divide(gates, one, distances, weight_bits)

    exact = yield from circuits.is_zero(gates, distances)
    none_exact = yield from circuits.is_zero(gates, exact.reshape(k, 2))
    weights = yield from circuits.choose(
        gates, np.tile(none_exact, k), reciprocals, resized(exact[None], weight_bits)
    )

    # From here, axis 1 runs over the neighbours and axis 2 over the targets.
    weights = np.tile(weights.reshape(weight_bits, k, 2), targets)
    values = keys[: targets * target_bits].reshape(targets, target_bits, k, 2)[::-1]
    values = values.transpose(1, 2, 0, 3).reshape(target_bits, k, -1)
    sum_bits = weight_bits + (k - 1).bit_length()
    products = yield from circuits.multiply(gates, weights, values, sum_bits + target_bits)
    numerator = yield from circuits.total(gates, products)
    denominator = yield from circuits.total(gates, resized(weights, sum_bits))
    return (yield from circuits.divide(gates, numerator, denominator, target_bits))

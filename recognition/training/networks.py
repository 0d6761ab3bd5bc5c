"""Rounding a network of ReLU layers to a function of integers, which `trace` can make a plan of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...arithmetic import ceil_div
from ...protocol.plan.value import public
from ..data.queries import narrow
from .integers import sufficient_scale

Layer = tuple[np.ndarray, np.ndarray]
"""A layer is its weights, with a row for each unit, and its offsets."""

ACTIVATION_LEVELS = 256
HEADROOM = 1.5
"""A unit's levels reach this many times as far from its mean as it went on the rows."""
MOST_ROWS = 2000


@dataclass(frozen=True)
class IntegerNetwork:
    """A network in integers, whose outputs are about `scale`, a power of two, times the original's.

    Each hidden layer is shifted right by its entry in `shifts`, and then capped at `ceiling` if there is one.
    """

    layers: list[Layer] = field(repr=False)
    shifts: list[int]
    ceiling: int | None
    scale: float = field(repr=False)

    def __call__(self, x: Any) -> Any:
        """Return the outputs for one vector of integers, which may be traced."""
        ceiling = None if self.ceiling is None else public(self.ceiling)
        for (weights, offsets), shift in zip(self.layers[:-1], self.shifts, strict=True):
            x = np.clip((weights @ x.astype(np.int64) + offsets) >> shift, public(0), ceiling)
        weights, offsets = self.layers[-1]
        return weights @ x.astype(np.int64) + offsets


def round_network(
    layers: Sequence[Layer], rows: np.ndarray, fineness: int = 1, *, saturate: bool = True
) -> IntegerNetwork:
    """Round a network that has a ReLU after each layer but the last. With one layer, it is a linear map.

    The first layer takes a client's integers, and `rows` are typical ones. `fineness` multiplies the
    precision. With `saturate`, a unit stops rising well beyond where the rows took it, which keeps every
    layer narrow. Without it, the network is followed on all inputs, and each layer is wider than the last.
    """
    values = rows[:: ceil_div(len(rows), MOST_ROWS)].astype(float)
    top = ACTIVATION_LEVELS * fineness - 1
    rounded, shifts, gains = [], [], np.ones(rows.shape[1])
    for weights, offsets in layers[:-1]:
        # ReLU commutes with a positive factor, so each unit has its own gain, which the next layer undoes.
        weights = weights / gains
        sums = values @ weights.T + offsets
        gains = top / _reach(sums, weights)
        # At this shift, rounding the weights moves a unit no more than rounding the unit does.
        shift = max(int(np.sqrt(values.var(axis=0).sum())).bit_length(), 1)
        factors = gains * 2**shift
        half = 2 ** (shift - 1)  # makes the shift round to the nearest level
        rounded.append(_rounded(weights * factors[:, None], offsets * factors + half, values))
        shifts.append(shift)
        values = np.maximum(sums * gains, 0)

    weights, offsets = layers[-1]
    weights = weights / gains
    scale = 2.0 ** np.ceil(np.log2(sufficient_scale(weights, values, fineness)))
    rounded.append(_rounded(weights * scale, offsets * scale, values))
    return IntegerNetwork(rounded, shifts, top if saturate else None, scale)


def _reach(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the value at which each unit takes its top level.

    Training leaves some units far below zero with almost no weights. Those must not get a huge gain.
    """
    mean = sums.mean(axis=0)
    swing = np.maximum(abs(sums - mean).max(axis=0), abs(weights).max(axis=1))
    return np.maximum(np.maximum(mean + HEADROOM * swing, swing - mean), 1e-30)


def _rounded(weights: np.ndarray, offsets: np.ndarray, values: np.ndarray) -> Layer:
    """Round a layer so that it stays exact at the mean of its inputs."""
    whole = narrow(weights)
    return whole, narrow(offsets + (weights - whole) @ values.mean(axis=0)).astype(np.int64)

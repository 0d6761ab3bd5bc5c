"""Running a Normalizer inside the plan, which is needed when it follows secret steps."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...protocol.plan.operations.maps import MAX_LEVELS
from ...protocol.plan.value import public
from .candidate import Candidate, compose
from .quantizer import Quantizer

FEATURE_BITS = 22
ROOT_BITS = 30
UNIT_RANGE = (-1.0, 1.0)
WORK = 300_000


def with_normalizer(candidates: Iterator[Candidate], quantizer: Quantizer, norm: str) -> Iterator[Candidate]:
    """Put the preprocessing and a Normalizer before candidates whose inputs cover `UNIT_RANGE`."""
    grids = quantizer.grids(MAX_LEVELS)
    grid = next(grids)
    if grid.inputs.clipped:
        grid = next(grids)  # a far value decides the direction of its row, so take in the long tails
    features, _ = grid.integer_features(FEATURE_BITS)
    for inner in candidates:
        unit_levels = partial(_unit_levels, norm=norm, top=inner.inputs.levels - 1)
        function = compose(inner.function, compose(unit_levels, features))
        yield inner._replace(inputs=grid.inputs, function=function, work=inner.work + WORK)


def _unit_levels(features: Any, norm: str, top: int) -> Any:
    """Divide by the length, and give the nearest of the levels from 0 for −1 to `top` for 1."""
    if norm == "l2":
        length = _square_root((features * features).sum())
    else:
        length = abs(features).sum() if norm == "l1" else abs(features).max()
    length = np.maximum(length, public(1))
    # This is (features / length + 1) / 2 · top, plus a half so that the division rounds to the nearest.
    levels = ((features + length) * public(top) + length) // (length << 1)
    return np.clip(levels, public(0), public(top))


def _square_root(number: Any) -> Any:
    """Return the integer square root by the digit-by-digit method, which needs no multiplication.

    Before bit b is tried, `root` is 2^(b + 1) times the root so far, so setting b adds root + 4^b to its
    square. `number` is what that square still lacks.
    """
    root = np.zeros((), int)
    for bit in reversed(range(ROOT_BITS)):
        trial = root + public(4**bit)
        fits = number >= trial
        number = np.where(fits, number - trial, number)
        root = (root >> 1) + (fits.astype(int) << (2 * bit))
    return root

"""A Normalizer that follows secret steps, so that it must run inside the plan."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...protocol.plan.operations.maps import MAX_LEVELS
from ...protocol.plan.value import public
from .source import Candidate, Source

FEATURE_BITS = 22
ROOT_BITS = 30
UNIT_RANGE = (-1.0, 1.0)
WORK = 300_000


def normalized(candidates: Iterator[Candidate], source: Source, norm: str) -> Iterator[Candidate]:
    """Put the source's front and a Normalizer before candidates whose inputs cover `UNIT_RANGE`."""
    grids = source.grids(MAX_LEVELS)
    grid = next(grids)
    if grid.inputs.clipped:
        grid = next(grids)  # a far value decides the direction of its row, so take in the long tails
    features, _ = grid.features(FEATURE_BITS)
    for inner in candidates:

        def function(x: Any, inner: Candidate = inner) -> Any:
            return inner.function(_unit_levels(features(x), norm, inner.inputs.levels - 1))

        yield inner._replace(inputs=grid.inputs, function=function, work=inner.work + WORK)


def _unit_levels(features: Any, norm: str, top: int) -> Any:
    """Divide by the length, and give the nearest of the levels from 0 for −1 to `top` for 1."""
    if norm == "l2":
        length = _square_root((features * features).sum())
    else:
        length = abs(features).sum() if norm == "l1" else abs(features).max()
    length = np.maximum(length, public(1))
    levels = ((features + length) * public(top) + length) // (length << 1)
    return np.clip(levels, public(0), public(top))


def _square_root(number: Any) -> Any:
    """Find the root's bits from the highest down. `root` is kept doubled, and shifted to the next bit."""
    root = np.zeros((), int)
    for place in reversed(range(ROOT_BITS)):
        trial = root + public(4**place)
        fits = number >= trial
        number = np.where(fits, number - trial, number)
        root = (root >> 1) + (fits.astype(int) << 2 * place)
    return root

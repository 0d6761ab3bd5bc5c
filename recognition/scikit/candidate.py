"""One way to convert an estimator, and small helpers for writing its function."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...protocol.plan.maps import Affine
from ..data.vectors import Vectors

Function = Callable[[Any], Any]
"""A NumPy function of a client's levels, which `trace` can make a plan of."""


class Candidate(NamedTuple):
    """A candidate is a rounding of the `inputs`, and a `function` that stands in for the estimator on them.

    With a `scale`, the function gives integers n that stand for low + n / scale. They are a regressor's
    outputs, or a classifier's score for each class, of which the first greatest wins. With none, the
    function gives the position of the class itself. A regressor's scale and low are public.

    `work` estimates the multiplications in one answer. `caveat` is a cause of disagreement that is the
    family's own, and `remedy` says how to make its numbers narrower. Both are for error messages.
    """

    inputs: Vectors
    function: Function
    work: int
    scale: float | np.ndarray | None = None
    low: float | np.ndarray = 0.0
    caveat: str = ""
    remedy: str = "scale its inputs, or lower `levels`"


def compose(outer: Function, inner: Function) -> Function:
    """Return the function that applies `inner` and then `outer`."""
    return lambda x: outer(inner(x))


def apply_affine(affine: Affine | None, x: Any) -> Any:
    """Return an integer map of x, or x itself if there is no map."""
    return x if affine is None else affine.matrix @ x + affine.offsets


def next_power_of_two(number: Any) -> Any:
    """Round up to a power of two, which says little of the secrets that the number came from."""
    return 2.0 ** np.ceil(np.log2(number))

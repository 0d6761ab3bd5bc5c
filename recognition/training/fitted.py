"""What a classifier declares to the registry, and what fitting it gives."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...protocol.plan.plan import Plan
from .networks import Layer


class Fitted(NamedTuple):
    """A model in floating point, and the way to round it.

    `plan(fineness)` rounds it that many times more finely than usual. `predict` gives its own answers for
    rows measured in levels, and is None if nothing is rounded. `work` estimates the multiplications in one
    answer, which bounds how many are compared. A classifier that scores each class also gives itself as the
    `layers` of a network, whose least output wins.
    """

    plan: Callable[[int], Plan]
    predict: Callable[[np.ndarray], np.ndarray] | None
    work: int
    layers: Sequence[Layer] = ()


class Classifier(NamedTuple):
    """A classifier's `fit`, which takes a `FeatureSpace`, and the facts that the defaults depend on."""

    fit: Callable[[Any], Fitted]
    reduce: str = "none"
    """This is its default reduction."""
    neighbours: bool = False
    """It takes -k and --metric."""
    scores_classes: bool = False
    """It gives `layers`, and so takes --unsure and --top."""
    thermometer: bool = False
    """With no reduction, a query sends each input in a thermometer code, which has a bit for every level."""
    target_steps: int = 0
    """A regressor cuts each target's range into this many steps. A classifier has none."""

"""From a score for each class to an answer: the best class, the best few in order, or "unsure".

The least score is the best, as a distance would be.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...protocol.plan.operations.selections import top_k
from ...protocol.plan.plan import Plan
from ...protocol.plan.tracing import trace
from ...protocol.plan.value import public
from .examples.examples import Examples
from .fitted import Fitted
from .networks import Layer, round_network
from .reduction import project


def from_layers(
    layers: Sequence[Layer], examples: Examples, top: int = 1, least_margin: float | None = None
) -> Fitted:
    """Return the model that answers with a network's `top` best classes.

    If its best score leads by less than `least_margin`, every place in the answer holds the card's last
    class, "unsure". The margin is one of the server's secrets.
    """
    inputs = examples.card.inputs
    unsure = len(examples.card.classes) - 1

    def plan(fineness: int) -> Plan:
        network = round_network(layers, examples.vectors, fineness)

        def classify(x: np.ndarray) -> Any:
            scores = network(x)
            best = np.argmin(scores) if top == 1 else top_k(scores, top, positions=True)
            if least_margin is None:
                return best
            leaders = top_k(scores, 2)
            is_sure = leaders[1] - leaders[0] >= round(least_margin * network.scale)
            return np.where(is_sure, best, public(unsure))

        return trace(classify, shape=inputs.length, range=(0, inputs.levels - 1))

    def predict(rows: np.ndarray) -> np.ndarray:
        scores = class_scores(layers, rows)
        best = np.argsort(scores, axis=1, kind="stable")[:, :top]
        if least_margin is not None:
            best[margins(scores) < least_margin] = unsure
        return best

    return Fitted(plan, predict, sum(weights.size for weights, _ in layers), layers)


def class_scores(layers: Sequence[Layer], rows: np.ndarray) -> np.ndarray:
    """Return a network's outputs for each row, in floating point."""
    for weights, offsets in layers[:-1]:
        rows = np.maximum(project(rows, weights) + offsets, 0)
    weights, offsets = layers[-1]
    return project(rows, weights) + offsets


def margins(scores: np.ndarray) -> np.ndarray:
    """Return how far each row's best score is ahead of its second best."""
    ordered = np.sort(scores, axis=1)
    return ordered[:, 1] - ordered[:, 0]

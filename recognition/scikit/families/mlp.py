"""Multi-layer perceptrons with ReLU units."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from ....errors import UsageError
from ...training.networks import round_network
from ..candidate import Candidate
from ..quantizer import Quantizer

LAYER_WORK = 20_000
REMEDY = "give it fewer layers in hidden_layer_sizes"


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is an MLP classifier or regressor."""
    return isinstance(estimator, MLPClassifier | MLPRegressor)


def candidates(estimator: Any, quantizer: Quantizer) -> Iterator[Candidate]:
    """Yield the network in integers, with the steps before it folded into its first layer."""
    if estimator.activation != "relu" or estimator.out_activation_ == "exp":
        raise UsageError(
            'an MLP needs activation="relu", and a regressor needs the squared error as its loss'
        )
    layers = [
        (weights.T.astype(float), offsets.astype(float))
        for weights, offsets in zip(estimator.coefs_, estimator.intercepts_, strict=True)
    ]
    if estimator.out_activation_ == "logistic":  # the one output is the second class's score
        weights, offsets = layers[-1]
        layers[-1] = np.vstack([np.zeros_like(weights), weights]), np.append(0, offsets)
    work = sum(weights.size + LAYER_WORK for weights, _ in layers)
    for grid in quantizer.grids():
        # No unit saturates, so the network is followed over the whole of the public range.
        on_levels = [grid.on_levels(*layers[0]), *layers[1:]]
        network = round_network(on_levels, grid.rows, 4 * grid.fineness, saturate=False)
        yield Candidate(grid.inputs, network, work, network.scale, remedy=REMEDY)

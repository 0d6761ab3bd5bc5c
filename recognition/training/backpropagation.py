"""Fitting a network of one hidden ReLU layer, by Adam with decoupled weight decay.

scikit-learn's MLP has no dropout, without which a network learns faces by heart. The draws here are seeded:
they hide nothing, and the same examples should give the same model.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .networks import Layer

BATCH = 256
WARM_UP = 0.1
"""The learning rate rises for this share of the steps, and then falls in a line to zero."""
MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.99


class Recipe(NamedTuple):
    """The settings of a fit.

    `smoothing` is the share of each label that is spread over all the classes. Each input is first moved by
    `adversarial_step` in the direction that most raises its loss (Goodfellow, Shlens and Szegedy, 2015).
    """

    steps: int
    rate: float
    decay: float
    input_dropout: float
    hidden_dropout: float
    smoothing: float
    adversarial_step: float = 0


def fit_network(
    read_rows: Callable[[np.ndarray], np.ndarray], labels: np.ndarray, hidden: int, recipe: Recipe
) -> list[Layer]:
    """Return the two layers of a network whose outputs are the classes' logits.

    `read_rows` gives the standardised float32 inputs for some row numbers, and may vary them on each call.
    """
    random, classes = np.random.default_rng(0), labels.max() + 1
    width = read_rows(np.arange(1)).shape[1]
    parameters = [*_initial_layer(width, hidden, random), *_initial_layer(hidden, classes, random)]
    optimisers = [_Adam(parameter) for parameter in parameters]
    targets = np.eye(classes, dtype=np.float32) * (1 - recipe.smoothing) + recipe.smoothing / int(classes)

    waiting = np.zeros(0, int)
    for step in range(1, recipe.steps + 1):
        if len(waiting) < BATCH:
            waiting = random.permutation(len(labels))
        rows, waiting = waiting[:BATCH], waiting[BATCH:]
        gradients = _gradients(parameters, read_rows(rows), targets[labels[rows]], recipe, random)
        done = step / (recipe.steps + 1)
        rate = recipe.rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        for optimiser, gradient in zip(optimisers, gradients, strict=True):
            optimiser.update(gradient, rate, recipe.decay)
    first, first_offsets, second, second_offsets = (parameter.astype(float) for parameter in parameters)
    return [(first.T, first_offsets), (second.T, second_offsets)]


def _initial_layer(inputs: int, units: int, random: np.random.Generator) -> Layer:
    weights = random.standard_normal((inputs, units), np.float32) * 0.5 / inputs**0.5
    return weights, np.zeros(units, np.float32)


def _gradients(
    parameters: list[np.ndarray],
    inputs: np.ndarray,
    targets: np.ndarray,
    recipe: Recipe,
    random: np.random.Generator,
) -> list[np.ndarray]:
    """Return the gradient of a batch's mean cross-entropy for each parameter."""
    first, first_offsets, second, second_offsets = parameters
    inputs = inputs * _dropout(inputs.shape, recipe.input_dropout, random)
    if recipe.adversarial_step:
        inputs += recipe.adversarial_step * _worst_directions(parameters, inputs, targets)
    sums = inputs @ first + first_offsets
    slopes = (sums > 0) * _dropout(sums.shape, recipe.hidden_dropout, random)
    units = sums * slopes
    errors = (softmax(units @ second + second_offsets, axis=1) - targets) / len(targets)
    unit_errors = errors @ second.T * slopes
    return [inputs.T @ unit_errors, unit_errors.sum(axis=0), units.T @ errors, errors.sum(axis=0)]


def _worst_directions(parameters: list[np.ndarray], inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return, for each input, the direction of unit length in which its loss rises fastest."""
    first, first_offsets, second, second_offsets = parameters
    units = np.maximum(inputs @ first + first_offsets, 0)
    errors = softmax(units @ second + second_offsets, axis=1) - targets
    gradients = (errors @ second.T * (units > 0)) @ first.T
    return gradients / (np.linalg.norm(gradients, axis=1, keepdims=True) + 1e-9)


def _dropout(shape: tuple[int, ...], share: float, random: np.random.Generator) -> np.ndarray:
    """Return factors that are zero for about this share of the values, and have a mean of one."""
    dropped = round(256 * share)
    kept = random.integers(256, size=shape, dtype=np.uint8) >= dropped
    return kept * np.float32(256 / (256 - dropped))


class _Adam:
    """Adam, which updates one array in place (Kingma and Ba, 2015; Loshchilov and Hutter, 2019)."""

    def __init__(self, parameter: np.ndarray) -> None:
        self._parameter, self._steps = parameter, 0
        self._sum, self._sum_of_squares = np.zeros_like(parameter), np.zeros_like(parameter)

    def update(self, gradient: np.ndarray, rate: float, decay: float) -> None:
        """Take one step. The gradient's memory is reused, because allocating costs as much as the sums."""
        self._steps += 1
        self._sum *= MOMENTUM
        self._sum += gradient
        self._sum_of_squares *= SQUARE_MOMENTUM
        self._sum_of_squares += np.square(gradient, out=gradient)
        # Dividing a decaying sum by the total of its weights gives the mean.
        weight = (1 - MOMENTUM**self._steps) / (1 - MOMENTUM)
        square_weight = (1 - SQUARE_MOMENTUM**self._steps) / (1 - SQUARE_MOMENTUM)
        change = np.sqrt(self._sum_of_squares, out=gradient)
        change += 1e-8
        np.divide(self._sum, change, out=change)
        change *= rate * square_weight**0.5 / weight
        self._parameter *= 1 - rate * decay
        self._parameter -= change

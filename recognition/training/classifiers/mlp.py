"""A network with one hidden layer of ReLU units."""

from collections.abc import Callable

import numpy as np

from ....arithmetic import ceil_div
from ..backpropagation import BATCH, Recipe, fit_network
from ..fitted import Classifier, Fitted
from ..scores import from_layers
from ..space import FeatureSpace

FEWEST_UNITS, MOST_UNITS = 32, 256
"""By default there is a unit for every EXAMPLES_A_UNIT examples. A query pays for each."""
EXAMPLES_A_UNIT = 16
EPOCHS, MOST_STEPS = 28, 4000
FOR_FACES = Recipe(100, rate=0.001, decay=0.3, input_dropout=0.3, hidden_dropout=0.1, smoothing=0.1, push=1.6)
FOR_TABLES = Recipe(500, rate=0.02, decay=0.05, input_dropout=0, hidden_dropout=0.1, smoothing=0.02)
"""Each gives its fewest steps. Any one column of a table may be essential, so none is dropped."""
MOST_SAMPLED = 6000
DAMPED_DIRECTIONS, DAMPING = 128, 0.35
Transform = Callable[[np.ndarray], np.ndarray]


def _fit(space: FeatureSpace) -> Fitted:
    examples, points, count = space.examples, space.projected(space.vectors), len(space.vectors)
    is_table = examples.samples is not None
    bare_faces = not is_table and space.reduction is None
    sample = points[:: ceil_div(count, MOST_SAMPLED)].astype(np.float32)
    mean = sample.mean(axis=0)
    damped = _damping(sample - mean) if bare_faces else np.asarray
    # A column that is almost constant in the sample must not be magnified.
    spread = damped(sample - mean).std(axis=0)
    spread = np.maximum(spread, spread.mean() / 4 if is_table else spread.mean()) + np.float32(1e-6)
    variants, random = examples.variants if bare_faces else None, np.random.default_rng(1)

    def read_rows(rows: np.ndarray) -> np.ndarray:
        batch = points[rows]
        if variants is not None:  # each face stands an equal chance with each of its misaligned copies
            chosen = random.integers(-1, variants.shape[1], size=len(rows))
            batch = np.where(chosen[:, None] < 0, batch, variants[rows, chosen])
        return damped(np.subtract(batch, mean, dtype=np.float32)) / spread

    recipe = FOR_FACES if bare_faces else FOR_TABLES
    recipe = recipe._replace(steps=int(np.clip(EPOCHS * count // BATCH, recipe.steps, MOST_STEPS)))
    hidden = space.options.hidden or int(np.clip(count // EXAMPLES_A_UNIT, FEWEST_UNITS, MOST_UNITS))
    (weights, offsets), (last, last_offsets) = fit_network(read_rows, examples.answers, hidden, recipe)

    # All that came before the first layer folds into it. The logits turn over, so that the least wins.
    weights = damped(weights / spread)
    offsets = offsets - weights @ mean
    if space.reduction:
        weights = weights @ space.reduction.directions
    return from_layers([(weights, offsets), (-last, -last_offsets)], examples)


def _damping(centred: np.ndarray) -> Transform:
    """Return a symmetric linear map that shrinks the strongest principal directions, which partly whitens.

    In faces those are pose and lighting, and they would otherwise drown the expression.
    """
    from sklearn.utils.extmath import randomized_svd

    count = max(min(DAMPED_DIRECTIONS, min(centred.shape) // 8), 1)
    _, deviations, directions = randomized_svd(centred, count, n_iter=2, random_state=0)  # pyright: ignore[reportArgumentType]
    variances = np.square(deviations) + 1e-6
    removed = (1 - (variances[-1] / variances) ** DAMPING)[:, None] * directions
    return lambda rows: rows - rows @ directions.T @ removed


CLASSIFIER = Classifier(_fit, scores_classes=True)

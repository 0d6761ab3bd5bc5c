"""A network with one hidden layer of ReLU units."""

import numpy as np

from ....arithmetic import ceil_div
from ..backpropagation import BATCH, Recipe, fit_network
from ..fitted import Classifier, Fitted
from ..scores import from_layers
from ..space import Space

FEWEST_UNITS, MOST_UNITS = 32, 256
"""By default there is a unit for every EXAMPLES_A_UNIT examples. A query pays for each."""
EXAMPLES_A_UNIT = 16
EPOCHS = 40
MOST_STEPS = 5000
FOR_FACES = Recipe(steps=100, rate=0.001, decay=0.3, input_dropout=0.4, hidden_dropout=0.3, smoothing=0.1)
FOR_TABLES = Recipe(steps=500, rate=0.02, decay=0.05, input_dropout=0, hidden_dropout=0.1, smoothing=0.02)
"""These give the fewest steps. Any one column of a table may be essential, so none is dropped."""
MOST_SAMPLED = 4000


def _fit(space: Space) -> Fitted:
    examples, is_table = space.examples, space.examples.samples is not None
    points, count = space.projected(space.vectors), len(space.vectors)
    sample = points[:: ceil_div(count, MOST_SAMPLED)].astype(np.float32)
    # A column that the sample finds almost constant must not be magnified.
    mean, spread = sample.mean(axis=0), sample.std(axis=0)
    spread = np.maximum(spread, spread.mean() / 4 if is_table else spread.mean()) + np.float32(1e-6)

    variants, random = None if space.reduction else examples.variants, np.random.default_rng(1)

    def read_rows(rows: np.ndarray) -> np.ndarray:
        batch = points[rows]
        if variants is not None:  # each face stands an equal chance with each of its misaligned copies
            chosen = random.integers(-1, variants.shape[1], size=len(rows))
            batch = np.where(chosen[:, None] < 0, batch, variants[rows, chosen])
        return np.subtract(batch, mean, dtype=np.float32) / spread

    recipe = FOR_TABLES if is_table or space.reduction else FOR_FACES
    recipe = recipe._replace(steps=int(np.clip(EPOCHS * count // BATCH, recipe.steps, MOST_STEPS)))
    hidden = space.options.hidden or int(np.clip(count // EXAMPLES_A_UNIT, FEWEST_UNITS, MOST_UNITS))
    (weights, offsets), (last, last_offsets) = fit_network(read_rows, examples.answers, hidden, recipe)

    # The standardisation and the reduction fold into the first layer, and the logits turn over.
    weights = weights / spread
    offsets = offsets - weights @ mean
    if space.reduction:
        weights = weights @ space.reduction.directions
    return from_layers([(weights, offsets), (-last, -last_offsets)], examples)


CLASSIFIER = Classifier(_fit, scores_classes=True)

"""A network with one hidden layer of ReLU units."""

from collections.abc import Callable

import numpy as np

from ....arithmetic import ceil_div
from ..backpropagation import BATCH, Recipe, fit_network
from ..fitted import Classifier, Fitted
from ..networks import Layer
from ..scores import from_layers
from ..space import FeatureSpace

FEWEST_UNITS, MOST_UNITS = 32, 256
"""By default there is a unit for every EXAMPLES_PER_UNIT examples. A query pays for each."""
EXAMPLES_PER_UNIT = 16
EPOCHS, MOST_STEPS = 28, 4000
FOR_FACES = Recipe(
    100, rate=0.001, decay=0.3, input_dropout=0.3, hidden_dropout=0.1, smoothing=0.1, adversarial_step=1.6
)
FOR_TABLES = Recipe(500, rate=0.02, decay=0.05, input_dropout=0, hidden_dropout=0.1, smoothing=0.02)
"""A fit takes at least these steps. Any column of a table may be essential, so none is dropped."""
MOST_SAMPLED = 6000
DAMPED_DIRECTIONS, DAMPING = 128, 0.35
Transform = Callable[[np.ndarray], np.ndarray]


class _Standardiser:
    """A map that centres and scales the inputs, and with `damp` shrinks their strongest directions."""

    def __init__(self, points: np.ndarray, *, is_table: bool, damp: bool) -> None:
        sample = points[:: ceil_div(len(points), MOST_SAMPLED)].astype(np.float32)
        self._mean = sample.mean(axis=0)
        self._damped = _damping(sample - self._mean) if damp else np.asarray
        spread = self._damped(sample - self._mean).std(axis=0)
        # A column that is almost constant in the sample must not be magnified.
        least_spread = spread.mean() / 4 if is_table else spread.mean()
        self._spread = np.maximum(spread, least_spread) + np.float32(1e-6)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._damped(np.subtract(points, self._mean, dtype=np.float32)) / self._spread

    def folded_into(self, layer: Layer) -> Layer:
        """Return the layer that does to raw points what this one does to standardised points."""
        weights, offsets = layer
        weights = self._damped(weights / self._spread)
        return weights, offsets - weights @ self._mean


def _fit(space: FeatureSpace) -> Fitted:
    examples, points = space.examples, space.projected(space.vectors)
    unreduced_faces = not examples.is_table and space.reduction is None
    standardise = _Standardiser(points, is_table=examples.is_table, damp=unreduced_faces)
    variants = examples.variants if unreduced_faces else None
    random = np.random.default_rng(1)

    def read_rows(rows: np.ndarray) -> np.ndarray:
        batch = points[rows]
        if variants is not None:
            # Each face, as number −1, stands an equal chance with each of its misaligned copies.
            chosen = random.integers(-1, variants.shape[1], size=len(rows))
            batch = np.where(chosen[:, None] < 0, batch, variants[rows, chosen])
        return standardise(batch)

    recipe = FOR_FACES if unreduced_faces else FOR_TABLES
    recipe = recipe._replace(steps=int(np.clip(EPOCHS * len(points) // BATCH, recipe.steps, MOST_STEPS)))
    hidden = space.options.hidden or int(np.clip(len(points) // EXAMPLES_PER_UNIT, FEWEST_UNITS, MOST_UNITS))
    first, (last_weights, last_offsets) = fit_network(read_rows, examples.answers, hidden, recipe)

    weights, offsets = standardise.folded_into(first)
    if space.reduction:
        weights = weights @ space.reduction.directions
    # The logits change sign, because the least score wins.
    return from_layers([(weights, offsets), (-last_weights, -last_offsets)], examples)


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

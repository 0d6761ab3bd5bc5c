"""Recovering the steps before a pipeline's final estimator as one affine map."""

from collections.abc import Callable

import numpy as np

from ...errors import UsageError
from ..data.coding import Coding
from .steps import call_estimator

MOST_CHECKED_ROWS = 2000
Transform = Callable[[np.ndarray], np.ndarray]


class Preprocessing:
    """This is the map from a client's values to the estimator's features: matrix·values + offsets.

    It is found by probing `transform`, which takes rows of `codes` and is None if there are no steps.
    If it only multiplies each value by a positive factor, `scales` holds the factors, and otherwise None.
    `keeps_missing` says, for each feature, whether a missing value reaches the estimator as NaN.
    """

    def __init__(self, transform: Transform | None, codes: np.ndarray, coding: Coding) -> None:
        self.coding = coding
        self._transform: Transform = np.copy if transform is None else transform
        self._codes = codes
        # The identity is kept as scales, since its matrix would be huge for a picture's features.
        self.scales: np.ndarray | None = np.ones(coding.length)
        self._matrix = np.zeros(0)
        self.offsets = np.zeros(coding.length)
        self.keeps_missing = np.zeros(coding.length, bool)
        if transform is not None or coding.gaps or coding.categories:
            self.scales = None
            self._probe()
            self._check_is_affine()
            self.scales = _positive_diagonal(self._matrix)

    @property
    def matrix(self) -> np.ndarray:
        """The weights, with a row for each feature and a column for each value."""
        return self._matrix if self.scales is None else np.diag(self.scales)

    @property
    def only_scales(self) -> bool:
        """Whether each feature is one value times a positive factor, plus an offset."""
        return self.scales is not None

    @property
    def scales_evenly(self) -> bool:
        """Whether all values have the same factor. Unequal ones describe the data, and must stay secret."""
        has_flags = self.coding.length > len(self.coding.numeric)  # which have a step of their own
        return self.scales is not None and np.ptp(self.scales) == 0 and not has_flags

    def weights_on_values(self, weights: np.ndarray) -> np.ndarray:
        """Return weights on the features as weights on the values."""
        return weights @ self._matrix if self.scales is None else weights * self.scales

    def followed_by(self, step: Transform) -> "Preprocessing":
        """Return this preprocessing with one more affine step at its end."""

        def transform(codes: np.ndarray) -> np.ndarray:
            return call_estimator(step, self._transform(codes))

        return Preprocessing(transform, self._codes, self.coding)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the features for one row of values, or for several."""
        products = values @ self._matrix.T if self.scales is None else values * self.scales
        return products + self.offsets

    def _probe(self) -> None:
        """Find the map by changing one column of an average row at a time."""
        coding, numeric = self.coding, self.coding.numeric
        numbers = coding.values(self._codes)[:, : len(numeric)]
        base = np.zeros(coding.width)
        base[numeric] = numbers.mean(axis=0)
        for gap in coding.gaps:
            base[gap.column] = gap.fill
        base_features = self._transform(base[None]).astype(float)[0]

        def changes(columns: list[int], codes: np.ndarray | float) -> np.ndarray:
            """Return, for each of the columns in turn, how the features move when it takes its code."""
            if not columns:
                return np.zeros((0, len(base_features)))
            probes = np.tile(base, (len(columns), 1))
            probes[np.arange(len(columns)), columns] = codes
            return self._transform(probes).astype(float) - base_features

        span = np.ptp(numbers, axis=0)
        distance = 2 * np.where(span > 0, span, 1)
        slopes = changes(numeric, base[numeric] + distance) / distance[:, None]
        when_missing = changes([gap.column for gap in coding.gaps], np.nan)
        self.keeps_missing = np.asarray(np.isnan(when_missing).any(axis=0))
        blocks = [slopes, np.nan_to_num(when_missing)]
        for categories in coding.categories:
            by_category = changes([categories.column] * categories.count, np.arange(categories.count))
            # One flag is always set, so a constant can go to the offsets. That leaves each one-hot feature
            # with a weight on a single flag.
            blocks.append(by_category - by_category.min(axis=0))
        self._matrix = np.concatenate(blocks).T
        self.offsets = base_features - self._matrix @ coding.values(base[None])[0]

    def _check_is_affine(self) -> None:
        codes = self._codes[:MOST_CHECKED_ROWS]
        found, wanted = self(self.coding.values(codes)), self._transform(codes).astype(float)
        wanted = np.where(np.isnan(wanted) & self.keeps_missing, found, wanted)
        if not np.allclose(found, wanted, atol=1e-4 * wanted.std()):
            raise UsageError(
                "the steps before the estimator must be affine, as scalers, PCA, imputers and encoders "
                "are, or a Normalizer; apply other steps beforehand, or write the model for deadpan.trace"
            )


def _positive_diagonal(matrix: np.ndarray) -> np.ndarray | None:
    """Return the diagonal of a square matrix that is positive there and zero elsewhere, and else None."""
    rows, columns = matrix.shape
    is_diagonal = rows == columns == np.count_nonzero(matrix) and (matrix.diagonal() > 0).all()
    return matrix.diagonal() if is_diagonal else None

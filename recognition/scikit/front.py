"""The steps of a pipeline that come before its final estimator."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...errors import UsageError
from ..data.coding import Coding
from .samples import guarded

MOST_CHECKED = 2000
Transform = Callable[[np.ndarray], np.ndarray]


class Front:
    """The steps as a map from a client's values to the estimator's *features*: matrix·x + offsets.

    The map is found by probing `transform`, which takes rows of `codes`. If it only stretches each value by
    a positive factor, `stretch` holds the factors, and otherwise None. `keeps_missing` says, for each
    feature, whether a missing value reaches the estimator as NaN.
    """

    def __init__(self, transform: Transform | None, codes: np.ndarray, coding: Coding) -> None:
        self._transform, self._codes, self.coding = transform, codes, coding
        self.stretch: np.ndarray | None = np.ones(coding.length)
        self.offsets, self.keeps_missing = np.zeros(coding.length), np.zeros(coding.length, bool)
        self._matrix = np.zeros(0)
        if transform is None and not (coding.gaps or coding.categories):
            return
        transform = transform or np.copy
        self._probe(transform)
        self._check(transform)
        diagonal = self._matrix.diagonal()
        is_diagonal = self._matrix.shape[0] == coding.length == np.count_nonzero(self._matrix)
        self.stretch = diagonal if is_diagonal and (diagonal > 0).all() else None

    @property
    def matrix(self) -> np.ndarray:
        """The weights, with a row for each feature and a column for each value."""
        return self._matrix if self.stretch is None else np.diag(self.stretch)

    @property
    def even(self) -> bool:
        """Whether all values stretch alike. Other factors are statistics of the data, and stay secret."""
        has_flags = self.coding.length > len(self.coding.numeric)  # which have a step of their own
        return self.stretch is not None and not np.ptp(self.stretch) and not has_flags

    def after(self, weights: np.ndarray) -> np.ndarray:
        """Return weights on the features as weights on the values."""
        return weights @ self._matrix if self.stretch is None else weights * self.stretch

    def then(self, step: Transform) -> "Front":
        """Return this front followed by one more affine step."""
        first, second = self._transform or np.copy, partial(guarded, step)
        return Front(lambda codes: second(first(codes)), self._codes, self.coding)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the features for one row of values, or for several."""
        return (values @ self._matrix.T if self.stretch is None else values * self.stretch) + self.offsets

    def _probe(self, transform: Transform) -> None:
        """Change one column of a middling row at a time, and see how the features move."""
        coding, numeric = self.coding, self.coding.numeric
        numbers = coding.values(self._codes)[:, : len(numeric)]
        base = np.zeros(coding.width)
        base[numeric] = numbers.mean(axis=0)
        for gap in coding.gaps:
            base[gap.column] = gap.fill
        centre = transform(base[None]).astype(float)[0]

        def moves(columns: list[int], codes: np.ndarray) -> np.ndarray:
            if not columns:
                return np.zeros((0, len(centre)))
            probes = np.tile(base, (len(columns), 1))
            probes[np.arange(len(columns)), columns] = codes
            return transform(probes).astype(float) - centre

        span = np.ptp(numbers, axis=0)
        reach = 2 * np.where(span > 0, span, 1)
        slopes = moves(numeric, base[numeric] + reach) / reach[:, None]
        missing = moves([gap.column for gap in coding.gaps], np.array(np.nan))
        self.keeps_missing = np.asarray(np.isnan(missing).any(axis=0))
        parts = [slopes, np.nan_to_num(missing)]
        for entry in coding.categories:
            # One flag is always set, so a constant can go to the offsets. A one-hot feature reads one.
            part = moves([entry.column] * entry.count, np.arange(entry.count))
            parts.append(part - part.min(axis=0))
        self._matrix, self.stretch = np.concatenate(parts).T, None
        self.offsets = centre - self._matrix @ coding.values(base[None])[0]

    def _check(self, transform: Transform) -> None:
        codes = self._codes[:MOST_CHECKED]
        found, wanted = self(self.coding.values(codes)), transform(codes).astype(float)
        wanted = np.where(np.isnan(wanted) & self.keeps_missing, found, wanted)
        if not np.allclose(found, wanted, atol=1e-4 * wanted.std()):
            raise UsageError(
                "the steps before the estimator must be affine, as scalers, PCA, imputers and encoders "
                "are, or a Normalizer; apply other steps beforehand, or write the model for deadpan.trace"
            )

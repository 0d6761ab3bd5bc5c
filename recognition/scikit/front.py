"""The steps of a pipeline that come before its classifier."""

from collections.abc import Callable

import numpy as np

from ...errors import UsageError

MOST_CHECKED = 2000


class Front:
    """The steps as x ↦ matrix·x + offsets, found by probing them.

    If they only stretch each column, `stretch` holds the factors.
    """

    def __init__(self, transform: Callable[[np.ndarray], np.ndarray] | None, samples: np.ndarray) -> None:
        width = samples.shape[1]
        self.stretch, self.matrix, self.offsets = np.ones(width), np.zeros(0), np.zeros(width)
        if transform is None:
            return
        mean, span = samples.mean(axis=0), np.ptp(samples, axis=0)
        reach = 2 * np.where(span > 0, span, 1)
        centre, checked = transform(mean[None])[0], samples[:MOST_CHECKED]
        self.matrix = (transform(mean + np.diag(reach)) - centre).T / reach
        self.offsets = centre - self.matrix @ mean
        images = transform(checked)
        if not np.allclose(checked @ self.matrix.T + self.offsets, images, atol=1e-4 * images.std()):
            raise UsageError("the steps before the classifier must be affine, as scalers, PCA and FLDA are")
        diagonal = self.matrix.diagonal()
        only_stretches = len(diagonal) == width == np.count_nonzero(self.matrix) and (diagonal > 0).all()
        self.stretch = diagonal if only_stretches else None

    @property
    def even(self) -> bool:
        """Whether all columns stretch alike. Other factors are statistics of the data, and stay secret."""
        return self.stretch is not None and not np.ptp(self.stretch)

    def after(self, weights: np.ndarray) -> np.ndarray:
        """Return weights on the steps' output as weights on their input."""
        return weights @ self.matrix if self.stretch is None else weights * self.stretch

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (self.matrix @ x if self.stretch is None else self.stretch * x) + self.offsets

"""Fisher's linear discriminant analysis (Belhumeur, Hespanha and Kriegman, 1997), with shrinkage.

With S_T the total scatter, Fisher's directions span (S_T + λI)⁻¹·(class means). λ = 0 gives the plain
method, and λ > 0 shrinks the within-class scatter towards a multiple of the identity.

That is also ridge regression on class indicators, which keeps the share e/(e + λ) of each principal direction
with eigenvalue e. Those shares are the `gains` below. Ridge regression's predictions for a subject that is
left out have a closed form, so λ is chosen by cross-validation without fitting again.
"""

from typing import NamedTuple

import numpy as np

from ....arithmetic import ceil_div
from ....errors import UsageError
from .spectrum import BLOCK, Reduction, Spectrum, check_components

SHRINKAGES = (0.9, 0.8, 0.67, 0.5, 0.3, 0.15, 0.05, 0.01, 0.001)
UNVALIDATED_SHRINKAGE = 0.5
FEWEST_GROUPS = 4
"""Cross-validation needs this many subjects, or else examples, in every class."""


class _Fit(NamedTuple):
    shrinkage: float
    gains: np.ndarray
    held_out: np.ndarray | None = None  # the predicted indicators, if there was cross-validation


class _Ridge:
    """Ridge regression from a spectrum's rows to their class indicators, which are centred."""

    def __init__(self, spectrum: Spectrum, indicators: np.ndarray) -> None:
        self.u, self.eigenvalues, self.indicators = spectrum.u, spectrum.eigenvalues, indicators
        self.loadings = self.u.T @ indicators

    def gains(self, shrinkage: float) -> np.ndarray:
        """Return the share of each principal direction that a shrinkage between 0 and 1 keeps."""
        within_shares = 1 - np.square(self.loadings).sum(axis=1)
        # The floor keeps the within-class scatter above zero when every class has one example.
        within_scatter = max(self.eigenvalues @ within_shares, 1e-6 * self.eigenvalues.sum())
        penalty = within_scatter / len(self.eigenvalues) * shrinkage / (1 - shrinkage)
        return self.eigenvalues / (self.eigenvalues + penalty)

    def held_out(self, gains: np.ndarray, groups: list[np.ndarray]) -> np.ndarray:
        """Return each row's prediction, less the intercept, from a fit without the rows of its group.

        With H a group's block of the hat matrix, its held-out residuals are (I − H)⁻¹ times its fitted ones.
        """
        count = len(self.u)
        residuals = self.indicators - self.u @ (gains[:, None] * self.loadings)
        predictions = np.empty_like(self.indicators)
        for same_size in groups:
            size = same_size.shape[1]
            batches = min(len(same_size), ceil_div(same_size.size, BLOCK))
            for rows in np.array_split(same_size, batches):
                u, truth = self.u[rows], self.indicators[rows]
                hat = (u * gains) @ u.swapaxes(1, 2) + 1 / count
                intercept = -truth.sum(axis=1, keepdims=True) / (count - size)
                predictions[rows] = truth - np.linalg.solve(np.eye(size) - hat, residuals[rows]) - intercept
        return predictions

    def unexplained(self, predictions: np.ndarray) -> float:
        """Return the share of the indicators' variance that no multiple of the predictions explains."""
        covariance = max(np.vdot(predictions, self.indicators), 0)
        variances = np.vdot(predictions, predictions) * np.vdot(self.indicators, self.indicators)
        return 1 - covariance**2 / max(variances, 1e-300)


def flda(
    spectrum: Spectrum,
    labels: np.ndarray,
    subjects: np.ndarray | None = None,
    shrinkage: float | str = "auto",
    components: int | None = None,
    copies: int = 1,
) -> Reduction:
    """Return Fisher's directions, by default one fewer than the classes.

    `shrinkage` moves the within-class scatter that far towards a multiple of the identity. If the rows are
    several altered `copies` of the examples, one after another, the result's `held_out` is their mean.
    """
    classes = np.unique(labels, return_inverse=True)[1]
    sizes = np.bincount(classes)
    indicators = (np.eye(len(sizes))[classes] - sizes / len(classes)) / np.sqrt(sizes)
    ridge = _Ridge(spectrum, indicators)
    if shrinkage == 0:
        fit = _plain_fit(ridge)
    else:
        examples = np.tile(np.arange(len(classes) // copies), copies)
        fit = _shrunk_fit(ridge, shrinkage, _groups(classes, subjects, examples))

    # The best mixtures of the classes' regressions are the leading eigenvectors of a small matrix.
    separations, mixtures = np.linalg.eigh(ridge.loadings.T * fit.gains @ ridge.loadings)
    rank = int(np.count_nonzero(separations > 1e-12))
    if not rank:
        raise UsageError("the classes have the same mean, so FLDA cannot part them")
    check_components(components, rank, "FLDA")
    mixtures = np.fliplr(mixtures)[:, : components or rank]

    fitted = fit.gains[:, None] * ridge.loadings @ mixtures
    held_out = spectrum.u @ fitted if fit.held_out is None else fit.held_out @ mixtures
    held_out = np.mean(np.split(held_out, copies), axis=0)
    return spectrum.reduction(fitted / np.sqrt(spectrum.eigenvalues)[:, None], held_out, fit.shrinkage)


def _plain_fit(ridge: _Ridge) -> _Fit:
    """Keep M − c principal directions, as the paper does, so that the within-class scatter has an inverse."""
    rows, classes = ridge.indicators.shape
    gains = np.zeros(len(ridge.eigenvalues))
    gains[: max(rows - classes, classes - 1)] = 1
    return _Fit(0.0, gains)


def _shrunk_fit(ridge: _Ridge, shrinkage: float | str, groups: list[np.ndarray]) -> _Fit:
    """Fit with the given shrinkage, or for "auto" with the one that predicts held-out groups best."""
    if not groups:
        chosen = UNVALIDATED_SHRINKAGE if shrinkage == "auto" else float(shrinkage)
        return _Fit(chosen, ridge.gains(chosen))
    fits, errors = [], []
    for candidate in SHRINKAGES if shrinkage == "auto" else [float(shrinkage)]:
        gains = ridge.gains(candidate)
        predictions = ridge.held_out(gains, groups)
        fits.append(_Fit(candidate, gains, predictions))
        errors.append(ridge.unexplained(predictions))
    # The error is flat near its least, and there the most shrunk model, which comes first, is the steadiest.
    good_enough = 1.02 * min(errors) + 1e-12
    return next(fit for fit, error in zip(fits, errors, strict=True) if error <= good_enough)


def _groups(classes: np.ndarray, subjects: np.ndarray | None, examples: np.ndarray) -> list[np.ndarray]:
    """Return the rows to hold out together: each subject's, or else each example's, or else none.

    Groups of one size are the rows of one matrix, so that they can be solved together.
    """
    for names in subjects, examples:
        if names is None:
            continue
        groups = np.unique(names, return_inverse=True)[1]
        sizes = np.bincount(groups)[groups]  # of each row's group
        if groups_in_each_class(classes, groups).min() >= FEWEST_GROUPS and sizes.max() <= BLOCK:
            rows = np.argsort(groups, kind="stable")
            return [rows[sizes[rows] == size].reshape(-1, size) for size in np.unique(sizes)]
    return []


def groups_in_each_class(classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Count the different groups, such as subjects, that each class has. Both are numbered from 0."""
    class_of_each_pair, _ = np.unique([classes, groups], axis=1)
    return np.bincount(class_of_each_pair)

"""A classifier that scikit-learn has fitted, as a model of vectors."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC

from ...errors import UsageError
from ...protocol.plan.maps import Additive, Affine, Euclidean, Manhattan
from ...protocol.plan.plan import Plan
from ...protocol.plan.spec import Pairwise, Vote
from ..card import Card
from ..data.queries import narrow
from ..data.vectors import Vectors, as_rows
from ..model import Model
from ..training import integers
from ..training.options import Options, within_limits

METRICS = {"euclidean": "l2", "l2": "l2", "manhattan": "l1", "cityblock": "l1", "l1": "l1"}
LEVELS = {"l1": 256, "l2": 4096}


def from_sklearn(
    estimator: Any, X: ArrayLike, *, levels: int | None = None, range: tuple[float, float] | None = None
) -> Model:
    """From a fitted kNN, SVC or linear classifier, alone or after affine steps in a Pipeline.

    `X`, usually the training rows, sets the precision and, unless `range` does, each column's public range.
    """
    options = Options.parse({"levels": levels, "range": range, "features": "vectors"})
    options.settled(vectors=True, labelled=True)
    piped = isinstance(estimator, Pipeline)
    classifier: Any = estimator[-1] if piped else estimator
    if not (is_classifier(classifier) and hasattr(classifier, "classes_")):
        raise UsageError(f"{type(classifier).__name__} is not a fitted classifier")
    samples = as_rows(X).astype(float)
    if (
        samples.shape[1] != getattr(estimator, "n_features_in_", samples.shape[1])
        or not np.isfinite(samples).all()
    ):
        raise UsageError("X must hold finite rows as wide as those that the estimator was fitted to")
    front = _Front(estimator[:-1].transform if piped and len(estimator) > 1 else None, samples)
    metric = _metric(classifier)
    if metric == "l1" and front.stretch is None:
        raise UsageError("the L1 metric can follow a scaler, but not a step that mixes columns")

    columns = tuple(getattr(estimator, "feature_names_in_", ()))
    count = options.levels or LEVELS[metric or "l2"]
    inputs = Vectors.covering(
        samples, count, columns, limits=options.range, one_step=bool(metric) and front.even
    )
    card = Card(inputs, tuple(str(name) for name in classifier.classes_))
    return Model(within_limits(card), _plan(classifier, metric, front, inputs, inputs.rounded(samples)))


class _Front:
    """The steps before the classifier as x ↦ matrix·x + offsets, found by probing them.

    If they only stretch each column, `stretch` holds the factors.
    """

    def __init__(self, transform: Callable[[np.ndarray], Any] | None, samples: np.ndarray) -> None:
        width = samples.shape[1]
        self.stretch, self.matrix, self.offsets = np.ones(width), np.zeros(0), np.zeros(width)
        if transform is None:
            return
        mean, reach = samples.mean(axis=0), np.where(np.ptp(samples, axis=0), np.ptp(samples, axis=0), 1) * 2
        with warnings.catch_warnings(action="ignore"):  # of the column names that a probe lacks
            centre, images = as_rows(transform(mean[None]))[0], as_rows(transform(samples))
            self.matrix = (as_rows(transform(mean + np.diag(reach))) - centre).T / reach
        self.offsets = centre - self.matrix @ mean
        if not np.allclose(samples @ self.matrix.T + self.offsets, images, atol=1e-4 * images.std()):
            raise UsageError("the steps before the classifier must be affine, as scalers, PCA and FLDA are")
        diagonal = self.matrix.diagonal()
        only_stretches = len(diagonal) == width == np.count_nonzero(self.matrix) and (diagonal > 0).all()
        self.stretch = diagonal if only_stretches else None

    @property
    def even(self) -> bool:
        """Otherwise the factors are statistics of the training data, and must stay in the secret plan."""
        return self.stretch is not None and not np.ptp(self.stretch)

    def after(self, weights: np.ndarray) -> np.ndarray:
        """Weights on the steps' output, as weights on their input."""
        return weights @ self.matrix if self.stretch is None else weights * self.stretch

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (self.matrix @ x if self.stretch is None else self.stretch * x) + self.offsets


def _metric(classifier: Any) -> str | None:
    """The distance that the classifier measures, or None for a linear one."""
    if isinstance(classifier, KNeighborsClassifier):
        metric = METRICS.get(str(classifier.effective_metric_))
        if not metric or classifier.weights not in ("uniform", None) or classifier.outputs_2d_:
            raise UsageError("kNN needs uniform weights, one output, and the Euclidean or Manhattan metric")
        return metric
    if isinstance(classifier, SVC | NuSVC):
        if classifier.kernel not in ("linear", "rbf") or classifier.break_ties:
            raise UsageError("an SVC needs the linear or rbf kernel, and break_ties=False")
        return "l2" if classifier.kernel == "rbf" else None
    if not hasattr(classifier, "coef_"):
        raise UsageError(
            f"a {type(classifier).__name__} cannot be converted; use kNN, an SVC or a linear model"
        )
    return None


def _plan(classifier: Any, metric: str | None, front: _Front, inputs: Vectors, rows: np.ndarray) -> Plan:
    classes, step, origin = len(classifier.classes_), np.array(inputs.step), front(np.array(inputs.low))
    if metric is None:
        if isinstance(classifier, SVC | NuSVC):
            duals, offsets = integers.pairwise_duals(classifier)
            weights, selection = duals @ classifier.support_vectors_, Pairwise(classes)
        else:
            weights = np.atleast_2d(classifier.coef_)
            weights, offsets = integers.least_wins(weights, np.zeros(len(weights)) + classifier.intercept_)
            selection = Vote(classes)
        scores = integers.linear(front.after(weights) * step, offsets + weights @ origin, rows, None)
        return Plan(inputs.levels, scores, selection, tags=narrow(np.arange(classes)))

    neighbours = isinstance(classifier, KNeighborsClassifier)
    vote = Vote(classes, int(classifier.get_params().get("n_neighbors", 1)))
    if neighbours and front.stretch is not None and not front.even:
        units = front.stretch * step
        scores = _weighted(narrow((classifier._fit_X - origin) / units), units, metric, inputs.levels)
        return Plan(inputs.levels, scores, vote, tags=narrow(np.asarray(classifier._y)))

    # The classifier's point z lies at scale·(z − origin) among the integers.
    if front.even:
        projection, scale = None, 1 / front.after(step)[0]
    else:
        directions = front.matrix * step
        projection, scale = integers.projection(directions, rows, inputs.levels, None)
        origin = origin + directions @ np.rint(rows.mean(axis=0))
    if neighbours:
        gallery = narrow(scale * (classifier._fit_X - origin))
        scores = Manhattan(gallery, inputs.levels) if metric == "l1" else Euclidean(gallery)
        return Plan(inputs.levels, scores, vote, projection, tags=narrow(np.asarray(classifier._y)))
    support = narrow(scale * (classifier.support_vectors_ - origin))
    scores, table = integers.gaussian_kernel(support, classifier._gamma / scale**2, classifier)
    return Plan(inputs.levels, scores, Pairwise(classes), projection, table)


def _weighted(gallery: np.ndarray, units: np.ndarray, metric: str, levels: int) -> Affine | Additive:
    """Scores in the order of the distances, where a step in column j is units[j] long."""
    gallery, units = gallery.astype(np.int64), units / units.max()
    if metric == "l2":
        weights = narrow(units**2 * (1 << 14)).astype(np.int64)
        return Affine(narrow(-2 * gallery * weights), gallery**2 @ weights)
    weights = np.rint(units * (1 << 10)).astype(np.int16)[:, None]
    steps = np.where(gallery[..., None] > np.arange(levels - 1), -weights, weights)
    return Additive(steps, abs(gallery) @ weights.ravel())

"""A classifier that scikit-learn has fitted, as a model of vectors."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from ...errors import UsageError
from ..card import Card
from ..data.dataset import column_names, dense
from ..data.vectors import named_rows
from ..model import Model
from ..training.options import Options, within_limits
from .families import find_family
from .front import Front
from .refinement import refine
from .source import Source


def from_sklearn(
    estimator: Any, X: ArrayLike, *, levels: int | None = None, range: tuple[float, float] | None = None
) -> Model:
    """Convert a fitted kNN, SVC or linear classifier, alone or after affine steps in a Pipeline.

    `X`, usually the training rows, sets each column's public range unless `range` does. The precision is
    raised until the model agrees with the estimator on 99.5% of X, and `agreement` on the model keeps the
    figure. If it cannot, UsageError gives the cause. `levels` fixes the precision of the inputs.
    """
    options = Options.parse({"levels": levels, "range": range, "features": "vectors"})
    options.settled(vectors=True, labelled=True)
    piped = isinstance(estimator, Pipeline)
    classifier: Any = estimator[-1] if piped else estimator
    if not (is_classifier(classifier) and hasattr(classifier, "classes_")):
        raise UsageError(f"{type(classifier).__name__} is not a fitted classifier")
    family = find_family(classifier)

    columns = tuple(getattr(estimator, "feature_names_in_", ())) or column_names(X)
    samples = named_rows(X, columns).astype(float)
    width = getattr(estimator, "n_features_in_", samples.shape[1])
    if samples.shape[1] != width or not np.isfinite(samples).all():
        raise UsageError("X must hold finite rows as wide as those that the estimator was fitted to")
    call = partial(_call, estimator)
    if call(estimator.predict, samples[:1]).size > 1:
        raise UsageError(
            "a multilabel or multi-output estimator cannot be converted; convert one for each output"
        )
    index = {label: position for position, label in enumerate(classifier.classes_.tolist())}

    def predict(rows: np.ndarray) -> np.ndarray:
        return np.array([index[label] for label in call(estimator.predict, rows).ravel().tolist()])

    steps = partial(call, estimator[:-1].transform) if piped and len(estimator) > 1 else None
    source = Source(samples, columns, Front(steps, samples), options.levels, options.range)
    best = refine(family.candidates(classifier, source), predict, source)
    card = Card(best.candidate.inputs, tuple(str(name) for name in classifier.classes_))
    return Model(within_limits(card), best.candidate.plan, min(best.on_rows, best.nearby))


def _call(estimator: Any, method: Callable[[Any], Any], rows: np.ndarray) -> np.ndarray:
    """Call a method of the estimator on rows in the form that it was fitted to, and return a dense array."""
    given: Any = rows
    if hasattr(estimator, "feature_names_in_") and find_spec("pandas"):
        import pandas

        given = pandas.DataFrame(rows, columns=estimator.feature_names_in_)
    try:
        with warnings.catch_warnings(action="ignore"):  # of probes far from the training data
            return dense(method(given))
    except Exception as error:  # a pipeline may hold anyone's code
        cause = str(error).partition("\n")[0]
        raise UsageError(
            f"the estimator fails on rows of real numbers, so cannot be converted: {cause}"
        ) from error

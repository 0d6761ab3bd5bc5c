"""A scikit-learn classifier whose predictions are private queries."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..errors import UsageError
from ..recognition.data.dataset import column_names
from ..recognition.data.vectors import Vectors
from ..recognition.scikit.conversion import convert
from .local import answers

MARGIN = 8
"""The range is wide, because one held-out row beyond it would cost a cross-validation that whole fold."""


class PrivateClassifier(ClassifierMixin, BaseEstimator):
    """This classifier fits `estimator` in the clear, and predicts by running a client and a server locally.

    The default estimator is scaled logistic regression. The suite is `ot` by default, or `paillier` if
    `key_bits` is given. `levels` and `range` are those of `from_sklearn`. After `fit`, `model_` is the
    converted model, ready to save and serve.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        suite: str | None = None,
        key_bits: int | None = None,
        levels: int | None = None,
        range: tuple[float, float] | None = None,
    ) -> None:
        self.estimator = estimator
        self.suite = suite
        self.key_bits = key_bits
        self.levels = levels
        self.range = range

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the estimator and convert it."""
        # A DataFrame may hold categories and missing values, for the estimator's own steps to deal with.
        checks: Any = {"dtype": None, "ensure_all_finite": False} if column_names(X) else {"dtype": float}
        rows, labels = validate_data(self, X, y, **checks)  # pyright: ignore[reportArgumentType]
        check_classification_targets(labels)
        default = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        fitted: Any = clone(default if self.estimator is None else self.estimator)
        given = X if hasattr(self, "feature_names_in_") else rows  # the model keeps the columns' names
        self.estimator_ = fitted.fit(given, labels)
        self.classes_ = fitted.classes_
        try:
            self.model_ = convert(fitted, given, self.levels, self.range, MARGIN)
        except UsageError:
            # A wide range costs precision, which this estimator may not have to spare.
            self.model_ = convert(fitted, given, self.levels, self.range, margin=1)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Answer each row with a private query. A DataFrame's columns are matched by name."""
        check_is_fitted(self)
        inputs = self.model_.card.inputs
        assert isinstance(inputs, Vectors)
        if inputs.columns and column_names(X):
            rows = X
        else:
            rows = np.asarray(validate_data(self, X, reset=False, dtype=float))  # pyright: ignore[reportArgumentType]
        vectors = inputs.rounded(inputs.values(rows))
        found = answers(self.model_.plan, vectors, suite=self.suite, key_bits=self.key_bits)
        return self.classes_[[index for (index,) in found]]

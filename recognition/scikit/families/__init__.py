"""The families of estimators that can be converted. Each is one file here, with two functions.

`accepts(estimator)` says whether a pipeline's last step belongs to the family.
`candidates(estimator, quantizer)` yields its conversions, cheapest first, or raises UsageError for a setting
that cannot be converted. `refinement` measures the candidates and chooses among them, for every family alike.
"""

import os
import pkgutil
from importlib import import_module
from types import ModuleType
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ....errors import UsageError

LIBRARIES = {
    "torch": "a PyTorch model",
    "onnx": "an ONNX model",
    "onnxruntime": "an ONNX model",
    "keras": "a Keras model",
    "tensorflow": "a TensorFlow model",
    "xgboost": "an XGBoost model",
    "lightgbm": "a LightGBM model",
    "catboost": "a CatBoost model",
}
ADVICE = "write it as a NumPy function of integers, and give that to deadpan.trace"


def find_family(estimator: Any) -> ModuleType:
    """Return the family that accepts a fitted estimator, or raise UsageError to say what it is."""
    name = type(estimator).__name__
    for base in type(estimator).__mro__:
        package = base.__module__.partition(".")[0]
        if package in LIBRARIES:
            raise UsageError(f"{name} is {LIBRARIES[package]}, which cannot be converted; {ADVICE}")
    if isinstance(estimator, str | os.PathLike):
        raise UsageError(f"{estimator} is a path; load a scikit-learn estimator first, or else {ADVICE}")
    if not isinstance(estimator, BaseEstimator) or not hasattr(estimator, "predict"):
        raise UsageError(f"{name} is not a fitted scikit-learn classifier or regressor; {ADVICE}")
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise UsageError(f"{name} is not a fitted estimator; call its fit first") from None
    for module in pkgutil.iter_modules(__path__):
        family = import_module(f".{module.name}", __name__)
        if family.accepts(estimator):
            return family
    raise UsageError(f"{name} is a scikit-learn estimator that cannot be converted; {ADVICE}")

"""From a data set to a model."""

from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from ...protocol.plan.plan import Plan
from ..model import Model
from . import classifiers
from .examples import Examples, prepare, warn_of
from .intersection import intersection_svr

CLASSIFIERS = {
    "logistic": classifiers.logistic,
    "knn": classifiers.neighbours,
    "nearest-mean": classifiers.nearest_mean,
    "linear-svm": classifiers.linear_svm,
    "rbf-svm": classifiers.rbf_svm,
    "knn-regression": classifiers.neighbours,
    "hi-svr": intersection_svr,
}


def train(data: Any, **options: Any) -> Model:
    """`data` is a path, a Dataset or (inputs, labels); the options are those of `deadpan train`.

    Each image that had to be left out gives a warning.
    """
    examples = prepare(data, **options)
    warn_of(examples.left_out)
    return Model(examples.card, fit(examples))


def fit(examples: Examples) -> Plan:
    # On small matrices BLAS's threads gain little, and on a busy machine they spin for each other.
    with _blas().limit(limits=1 if len(examples.vectors) <= 1000 else None):
        return CLASSIFIERS[str(examples.options.classifier)](classifiers.Space(examples))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()

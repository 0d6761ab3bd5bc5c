"""The families of estimators that can be converted. Each is one file here, with two functions.

`accepts(estimator)` says whether a pipeline's last step belongs to the family.
`candidates(estimator, source)` yields its conversions, cheapest first, or raises UsageError for a setting
that cannot be converted. `refinement` measures the candidates and chooses among them, for every family alike.
"""

import pkgutil
from importlib import import_module
from types import ModuleType
from typing import Any

from ....errors import UsageError


def find_family(estimator: Any) -> ModuleType:
    """Return the family that accepts a fitted estimator."""
    for module in pkgutil.iter_modules(__path__):
        family = import_module(f".{module.name}", __name__)
        if family.accepts(estimator):
            return family
    raise UsageError(f"a {type(estimator).__name__} cannot be converted; use kNN, an SVC or a linear model")

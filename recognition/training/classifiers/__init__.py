"""The registry of classifiers. Each is one file here that defines CLASSIFIER, and has that file's name."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..fitted import Classifier

NAMES = tuple(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


def find_classifier(name: str) -> "Classifier":
    """Return the classifier with one of the NAMES."""
    return import_module(f".{name.replace('-', '_')}", __name__).CLASSIFIER

"""Choosing how close a contest must be for the answer to be "unsure"."""

import numpy as np

from ....errors import UsageError
from ..examples.examples import Examples
from ..scores import class_scores, margins
from ..space import fit_classifier
from .holdout import holdouts


def least_margin(examples: Examples) -> float:
    """Return the margin between the two best scores that the `unsure` share of new inputs falls short of.

    A model is far surer of its own training examples, so the margins are those of held-out ones.
    """
    share, found = examples.options.unsure, []
    assert share
    for held in holdouts(examples):
        layers = fit_classifier(examples.take(~held)).layers
        found.append(margins(class_scores(layers, examples.vectors[held])))
    if not found:
        raise UsageError("--unsure needs subjects to hold out, so a class needs at least two")
    return float(np.quantile(np.concatenate(found), share))

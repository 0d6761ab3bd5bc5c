"""Choosing between logistic regression and a network, when the user has named neither."""

from dataclasses import replace

import numpy as np

from ....arithmetic import ceil_div
from ..examples.examples import Examples
from ..scores import class_scores
from ..space import FEW_FACES, fit_classifier
from .holdout import holdouts

FEW_ROWS = 300
MOST_ROWS = 8000
"""Each candidate trains on about this many rows at most. A network that wins on these wins on more."""
STANDARD_ERRORS = 2
"""The network must lead by this many, because it costs a query far more and not every suite runs it."""


def choose_classifier(examples: Examples) -> Examples:
    """Return the examples with the options of the better classifier, and a note that says why."""
    linear = replace(examples, classifier_is_open=False)
    network = linear.with_options(classifier="mlp", reduce="none")
    fewest = FEW_ROWS if examples.is_table else FEW_FACES
    masks = holdouts(examples) if len(examples.vectors) >= fewest else []
    if not masks:
        return linear.with_note("chose logistic: there are too few examples to try a network")

    weights = _weights(np.concatenate([examples.answers[held] for held in masks]))
    linear_right = _right_answers(linear, masks)
    scored = f"on {len(weights):,} held-out examples it scored {weights @ linear_right:.1%}"
    if not _is_better(np.ones_like(linear_right), linear_right, weights):
        return linear.with_note(f"chose logistic: {scored}, which a network could not clearly beat")
    network_right = _right_answers(network, masks)
    if not _is_better(network_right, linear_right, weights):
        return linear.with_note(
            f"chose logistic: {scored}, and mlp's {weights @ network_right:.1%} is not clearly more"
        )
    return network.with_note(
        f"chose mlp: on {len(weights):,} held-out examples it scored {weights @ network_right:.1%}, "
        f"and logistic {weights @ linear_right:.1%}"
    )


def _weights(labels: np.ndarray) -> np.ndarray:
    """Weigh rows so that a score is the mean of the accuracy and the unweighted accuracy.

    By accuracy alone, a classifier could win by ignoring a rare class.
    """
    sizes = np.bincount(labels)
    return (1 / len(labels) + 1 / (sizes[labels] * np.count_nonzero(sizes))) / 2


def _right_answers(examples: Examples, masks: list[np.ndarray]) -> np.ndarray:
    """Return 1 for each held-out row that the classifier gets right, and 0 for the others."""
    right = []
    for held in masks:
        rest = np.flatnonzero(~held)
        # Taking every nth row of each class leaves none of them empty.
        stride, labels = ceil_div(len(rest), MOST_ROWS), examples.answers[rest]
        rows = np.concatenate([rest[labels == label][::stride] for label in np.unique(labels)])
        scores = class_scores(fit_classifier(examples.take(rows)).layers, examples.vectors[held])
        right.append(scores.argmin(axis=1) == examples.answers[held])
    return np.concatenate(right).astype(float)


def _is_better(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> bool:
    """Say whether the first's lead is too large to be chance, by McNemar's test with weighted rows."""
    leads = weights * (first - second)
    return bool(leads.sum() > STANDARD_ERRORS * np.linalg.norm(leads))

"""Choosing the distance threshold of 1-NN from the share of strangers that it may accept."""

import math

import numpy as np

from ....arithmetic import ceil_div
from ....errors import UsageError
from ..examples.examples import Examples
from ..space import FeatureSpace

FOLDS = 10
MOST_STRANGERS = 2000
BLOCK = 256


def choose_threshold(examples: Examples) -> Examples:
    """Return the examples with a threshold that accepts about the `false_accept` share of strangers."""
    rate = examples.options.false_accept
    assert rate
    if len(examples.vectors) + 1 < 1 / rate:
        raise UsageError(
            f"a false-accept rate of {rate:g} needs {math.ceil(1 / rate) - 1:,} examples to measure, "
            f"and there are {len(examples.vectors):,}"
        )
    distances = _stranger_distances(examples, max(MOST_STRANGERS, math.ceil(10 / rate)))
    # A new distance falls below the ith least of n with probability i/(n + 1), which is Weibull's rule.
    threshold = float(np.quantile(distances, rate, method="weibull")) * examples.threshold_unit
    note = f"chose --threshold {threshold:.6g}, which accepts about {100 * rate:g}% of strangers"
    return examples.with_options(threshold=threshold, false_accept=None).with_note(note)


def _stranger_distances(examples: Examples, most: int) -> np.ndarray:
    """Treat up to `most` examples as strangers, and return their distances to the nearest of another class.

    A reduction is fitted to its own classes, so each stranger is measured in one that has not seen it.
    """
    from scipy.spatial.distance import cdist

    labels, options = examples.answers, examples.options
    if options.reduce == "flda" and labels.max() < 2:
        raise UsageError("--false-accept needs three classes, or --reduce pca or none")
    metric = "cityblock" if options.metric == "l1" else "euclidean"
    strangers = np.arange(0, len(labels), ceil_div(len(labels), most))
    folds, distances = labels % FOLDS, []
    for fold in np.unique(folds[strangers]):
        others = examples.take(folds != fold)
        if options.components:  # fewer examples and classes may span fewer directions
            spanned = len(np.unique(others.answers)) if options.reduce == "flda" else len(others.answers)
            others = others.with_options(components=min(options.components, spanned - 1))
        points = FeatureSpace(others).projected(examples.unrounded).astype(float)
        rows = strangers[folds[strangers] == fold]
        for block in np.array_split(rows, ceil_div(len(rows), BLOCK)):
            to_examples = cdist(points[block], points, metric)
            to_examples[labels[block, None] == labels] = np.inf
            distances.append(to_examples.min(axis=1))
    return np.concatenate(distances)

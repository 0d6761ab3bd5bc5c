"""Naive Bayes, whose score for a class is its joint log-likelihood."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

from ....errors import UsageError
from ....protocol.plan.value import public
from ...data.queries import narrow
from ...training.networks import round_network
from ..source import Candidate, Grid, Source
from ..splits import Splits

FEATURE_BITS = 26
DEVIATION_SHIFT = 28
DEVIATION_LEVELS = 64
"""The steps in one standard deviation."""
LOG_SCALE = 1 << 16


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is one of the five kinds of naive Bayes."""
    return isinstance(estimator, BernoulliNB | CategoricalNB | ComplementNB | GaussianNB | MultinomialNB)


def candidates(estimator: Any, source: Source) -> Iterator[Candidate]:
    """Yield squares for the Gaussian kind, comparisons for the Bernoulli kind, and a linear map otherwise."""
    if isinstance(estimator, GaussianNB):
        # Round steps put 0 on a level, which matters where a class never saw another value.
        return (_gaussian(estimator, grid) for grid in source.grids(round_steps=True))
    if not all(np.isfinite(logs).all() for logs in estimator.feature_log_prob_):
        raise UsageError("naive Bayes with a probability of zero cannot be converted; raise alpha")
    if isinstance(estimator, BernoulliNB) and estimator.binarize is not None:
        return iter([_bernoulli(estimator, source)])
    if isinstance(estimator, MultinomialNB | ComplementNB):
        weights = estimator.feature_log_prob_
        offsets = (
            estimator.class_log_prior_ if isinstance(estimator, MultinomialNB) else np.zeros(len(weights))
        )
    else:
        # The likelihood is affine in the client's values, one flag for each category, so probing finds it.
        likelihood: Any = estimator.predict_joint_log_proba
        source = replace(source, front=source.front.then(likelihood))
        weights, offsets = np.eye(len(estimator.classes_)), np.zeros(len(estimator.classes_))
    return (_linear(weights, offsets, grid) for grid in source.grids(round_steps=True))


def _linear(weights: np.ndarray, offsets: np.ndarray, grid: Grid) -> Candidate:
    weights, offsets = grid.on_levels(weights, offsets)
    centred = weights - weights.mean(axis=0), offsets - offsets.mean()
    scores = round_network([centred], grid.rows, grid.fineness)
    return Candidate(grid.inputs, scores, weights.size, scores.scale)


def _gaussian(estimator: Any, grid: Grid) -> Candidate:
    centre, per_deviation = estimator.theta_.mean(axis=0), DEVIATION_LEVELS * np.sqrt(grid.fineness)
    features, scale = grid.features(FEATURE_BITS, centre)
    weights = narrow(2**DEVIATION_SHIFT * per_deviation / (scale * np.sqrt(estimator.var_))).astype(np.int64)
    offsets = 2 ** (DEVIATION_SHIFT - 1) - weights * np.rint(scale * (estimator.theta_ - centre)).astype(
        np.int64
    )
    logs = np.log(np.maximum(estimator.class_prior_, 1e-300)) - np.log(estimator.var_).sum(axis=1) / 2
    constants = narrow(2 * per_deviation**2 * logs)

    def scores(x: Any) -> Any:
        deviations = (weights * features(x) + offsets) >> DEVIATION_SHIFT
        return constants - (deviations * deviations).sum(axis=1)

    work, remedy = 10 * weights.size + 50_000, "raise var_smoothing"
    return Candidate(grid.inputs, scores, work, 2 * per_deviation**2, remedy=remedy)


def _bernoulli(estimator: Any, source: Source) -> Candidate:
    splits, present = Splits(source, np.float64), estimator.feature_log_prob_
    absent, features = np.log1p(-np.exp(present)), np.arange(present.shape[1])
    positions, levels, reverse = splits.tests(
        features, np.full(len(features), float(estimator.binarize)), np.zeros(len(features), bool)
    )
    above, below = np.where(reverse, absent, present), np.where(reverse, present, absent)
    weights = narrow(LOG_SCALE * (above - below))
    offsets = narrow(LOG_SCALE * (below.sum(axis=1) + estimator.class_log_prior_))
    # With one feature for each column, in order, there is nothing to hide about which is tested.
    picked = public(positions) if source.front.stretch is not None else positions

    def scores(x: Any) -> Any:
        return weights @ (splits.values(x)[picked] > levels) + offsets

    return Candidate(splits.grid.inputs, scores, 10 * weights.size, LOG_SCALE)

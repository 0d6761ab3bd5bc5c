"""Naive Bayes, whose score for a class is its joint log-likelihood."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

from ....errors import UsageError
from ....protocol.plan.value import public
from ...data.queries import narrow
from ...training.networks import round_network
from ..candidate import Candidate
from ..grid import Grid
from ..quantizer import Quantizer
from ..thresholds import Comparator

FEATURE_BITS = 26
DEVIATION_SHIFT = 28
DEVIATION_LEVELS = 64
"""One standard deviation has this many steps."""
LOG_SCALE = 1 << 16


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is one of the five kinds of naive Bayes."""
    return isinstance(estimator, BernoulliNB | CategoricalNB | ComplementNB | GaussianNB | MultinomialNB)


def candidates(estimator: Any, quantizer: Quantizer) -> Iterator[Candidate]:
    """Yield squares for the Gaussian kind, comparisons for the Bernoulli kind, and a linear map otherwise."""
    if isinstance(estimator, GaussianNB):
        # Round steps put 0 on a level, which matters where a class never saw another value.
        return (_gaussian(estimator, grid) for grid in quantizer.grids(round_steps=True))
    if not all(np.isfinite(logs).all() for logs in estimator.feature_log_prob_):
        raise UsageError("naive Bayes with a probability of zero cannot be converted; raise alpha")
    if isinstance(estimator, BernoulliNB) and estimator.binarize is not None:
        return iter([_bernoulli(estimator, quantizer)])
    classes = len(estimator.classes_)
    if isinstance(estimator, MultinomialNB):
        weights, offsets = estimator.feature_log_prob_, estimator.class_log_prior_
    elif isinstance(estimator, ComplementNB):
        weights, offsets = estimator.feature_log_prob_, np.zeros(classes)
    else:
        # The likelihood is affine in the client's values, one flag for each category, so probing finds it.
        likelihood: Any = estimator.predict_joint_log_proba
        quantizer = quantizer.followed_by(likelihood)
        weights, offsets = np.eye(classes), np.zeros(classes)
    return (_linear(weights, offsets, grid) for grid in quantizer.grids(round_steps=True))


def _linear(weights: np.ndarray, offsets: np.ndarray, grid: Grid) -> Candidate:
    weights, offsets = grid.on_levels(weights, offsets)
    # Only differences between classes matter, and they are far smaller than the log-likelihoods.
    centred = weights - weights.mean(axis=0), offsets - offsets.mean()
    scores = round_network([centred], grid.rows, grid.fineness)
    return Candidate(grid.inputs, scores, weights.size, scores.scale)


def _gaussian(estimator: Any, grid: Grid) -> Candidate:
    """Convert the score log(prior) − Σ log(σ) − Σ z² / 2, where z = (feature − mean) / σ."""
    means, variances = estimator.theta_, estimator.var_
    centre = means.mean(axis=0)
    features, feature_scale = grid.integer_features(FEATURE_BITS, centre)
    z_scale = DEVIATION_LEVELS * np.sqrt(grid.fineness)
    score_scale = 2 * z_scale**2

    weights = narrow(2**DEVIATION_SHIFT * z_scale / (feature_scale * np.sqrt(variances))).astype(np.int64)
    integer_means = np.rint(feature_scale * (means - centre)).astype(np.int64)
    half = 2 ** (DEVIATION_SHIFT - 1)  # makes the shift round to the nearest
    offsets = half - weights * integer_means
    log_priors = np.log(np.maximum(estimator.class_prior_, 1e-300))
    constants = narrow(score_scale * (log_priors - np.log(variances).sum(axis=1) / 2))

    def scores(x: Any) -> Any:
        z = (weights * features(x) + offsets) >> DEVIATION_SHIFT
        return constants - (z * z).sum(axis=1)

    work = 10 * weights.size + 50_000
    return Candidate(grid.inputs, scores, work, score_scale, remedy="raise var_smoothing")


def _bernoulli(estimator: Any, quantizer: Quantizer) -> Candidate:
    """Convert a score that is linear in whether each feature is above the estimator's `binarize`."""
    log_present = estimator.feature_log_prob_
    log_absent = np.log1p(-np.exp(log_present))
    count = log_present.shape[1]
    comparator = Comparator(quantizer, np.float64)
    positions, levels, negated = comparator.convert(
        np.arange(count), np.full(count, float(estimator.binarize)), missing_above=np.zeros(count, bool)
    )
    if_above = np.where(negated, log_absent, log_present)
    if_below = np.where(negated, log_present, log_absent)
    weights = narrow(LOG_SCALE * (if_above - if_below))
    offsets = narrow(LOG_SCALE * (if_below.sum(axis=1) + estimator.class_log_prior_))
    # With one feature for each column, in order, there is nothing to hide about which is compared.
    compared = public(positions) if quantizer.preprocessing.only_scales else positions

    def scores(x: Any) -> Any:
        return weights @ (comparator.operands(x)[compared] > levels) + offsets

    return Candidate(comparator.grid.inputs, scores, 10 * weights.size, LOG_SCALE)

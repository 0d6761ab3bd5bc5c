"""One-vs-rest, which has a classifier of two classes for each class, and answers with the surest."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.multiclass import OneVsRestClassifier

from ....errors import UsageError
from ..candidate import Candidate
from ..quantizer import Quantizer
from ..steps import call_estimator, flatten_steps, run_steps
from . import bayes, find_family, svm
from .linear import greatest_score

CEILINGS = np.arange(37, 20, -0.25)
"""A probability in floating point rounds to 1 at about one of these log-odds."""
MOST_SAMPLED = 5000


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is a OneVsRestClassifier."""
    return isinstance(estimator, OneVsRestClassifier)


def candidates(estimator: Any, quantizer: Quantizer) -> Iterator[Candidate]:
    """Yield one linear map if every member is linear, and otherwise the members side by side."""
    finals = [flatten_steps(member)[-1] for member in estimator.estimators_]
    if all(hasattr(final, "coef_") and hasattr(final, "decision_function") for final in finals):
        return _linear(estimator.estimators_, quantizer)
    by_member = [_member_candidates(member, quantizer) for member in estimator.estimators_]
    if len(by_member) == 1:  # two classes need only one member
        return by_member[0]
    ceiling = _ceiling(estimator, quantizer) if all(map(bayes.accepts, finals)) else None
    return (_side_by_side(members, ceiling) for members in zip(*by_member, strict=False))


def _member_candidates(member: Any, quantizer: Quantizer) -> Iterator[Candidate]:
    """Yield a member's conversions, with its own earlier steps added to the preprocessing."""
    *before, final = flatten_steps(member)
    if before:
        quantizer = quantizer.followed_by(partial(run_steps, before))
    if svm.accepts(final):
        return svm.scores(final, quantizer)
    return find_family(final).candidates(final, quantizer)


def _linear(members: Sequence[Any], quantizer: Quantizer) -> Iterator[Candidate]:
    """Convert linear members. Their scores are affine, whatever scalers each has, so probing finds them."""

    def scores(features: np.ndarray) -> np.ndarray:
        return np.column_stack([member.decision_function(features) for member in members])

    return greatest_score(np.eye(len(members)), np.zeros(len(members)), quantizer.followed_by(scores))


def _ceiling(estimator: Any, quantizer: Quantizer) -> float | None:
    """Return the log-odds above which members of naive Bayes tie, or None if they never do on the rows.

    scikit-learn compares their probabilities, which are often exactly 1 for several classes, and then takes
    the first. Where that starts depends on the size of the log-likelihoods, so it is found from the rows.
    """
    features = quantizer.preprocessing(quantizer.values[:MOST_SAMPLED])
    log_odds = np.column_stack([_log_odds(member, features) for member in estimator.estimators_])
    expected = call_estimator(estimator.predict, features)

    def misses(ceiling: float) -> int:
        winners = np.minimum(log_odds, ceiling).argmax(axis=1)
        return int(np.count_nonzero(estimator.classes_[winners] != expected))

    return min(CEILINGS, key=misses) if misses(np.inf) else None


def _log_odds(member: Any, features: np.ndarray) -> np.ndarray:
    rest, own = call_estimator(member.predict_log_proba, features).T
    return own - rest


def _side_by_side(members: Sequence[Candidate], ceiling: float | None) -> Candidate:
    """Join one candidate of each member. A class's score is its member's margin of it over the rest."""
    if any(member.scale is None or member.inputs != members[0].inputs for member in members):
        raise UsageError("one-vs-rest over this classifier cannot be converted; use the classifier by itself")
    scales = np.array([member.scale for member in members], float)
    factors = np.rint(scales.max() / scales).astype(np.int64)  # the scales differ by powers of two

    def class_scores(x: Any) -> Any:
        scores = np.stack([member.function(x) for member in members])
        rest, own = scores[:, :1], scores[:, 1:]
        margins = (own - rest).ravel() * factors
        return margins if ceiling is None else np.minimum(margins, round(ceiling * scales.max()))

    work = sum(member.work for member in members)
    return members[0]._replace(function=class_scores, work=work, scale=scales.max())

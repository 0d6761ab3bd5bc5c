"""One-vs-rest, which has a classifier of two classes for each class, and answers with the surest."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.multiclass import OneVsRestClassifier

from ....errors import UsageError
from ..candidate import Candidate
from ..quantizer import Quantizer
from ..steps import flatten_steps, run_steps
from . import find_family, svm
from .linear import greatest_score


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
    return map(_side_by_side, zip(*by_member, strict=False))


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


def _side_by_side(members: Sequence[Candidate]) -> Candidate:
    """Join one candidate of each member. A class's score is its member's margin of it over the rest."""
    if any(member.scale is None or member.inputs != members[0].inputs for member in members):
        raise UsageError("one-vs-rest over this classifier cannot be converted; use the classifier by itself")
    scales = np.array([member.scale for member in members], float)
    factors = np.rint(scales.max() / scales).astype(np.int64)  # the scales differ by powers of two

    def margins(x: Any) -> Any:
        scores = np.stack([member.function(x) for member in members])
        rest, own = scores[:, :1], scores[:, 1:]
        return (own - rest).ravel() * factors

    work = sum(member.work for member in members)
    return members[0]._replace(function=margins, work=work, scale=scales.max())

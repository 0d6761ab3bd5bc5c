"""One-vs-rest, which has a classifier of two classes for each class, and answers with the surest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.multiclass import OneVsRestClassifier

from ....errors import UsageError
from ..source import Candidate, Source
from ..steps import flattened, transformed
from . import find_family, svm
from .linear import greatest_score


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is a OneVsRestClassifier."""
    return isinstance(estimator, OneVsRestClassifier)


def candidates(estimator: Any, source: Source) -> Iterator[Candidate]:
    """Yield one linear map if every member is linear, and otherwise the members side by side."""
    finals = [flattened(member)[-1] for member in estimator.estimators_]
    if all(hasattr(final, "coef_") and hasattr(final, "decision_function") for final in finals):
        return _linear(estimator.estimators_, source)
    members = [_unwrapped(member, source) for member in estimator.estimators_]
    ladders = [_ladder(member, own_source) for member, own_source in members]
    return ladders[0] if len(ladders) == 1 else map(_side_by_side, zip(*ladders, strict=False))


def _ladder(member: Any, source: Source) -> Iterator[Candidate]:
    return (svm.scores if svm.accepts(member) else find_family(member).candidates)(member, source)


def _unwrapped(member: Any, source: Source) -> tuple[Any, Source]:
    """Return a member's last step, and the source with the member's earlier steps added to its front."""
    *before, final = flattened(member)
    return final, replace(source, front=source.front.then(partial(transformed, before))) if before else source


def _linear(members: Sequence[Any], source: Source) -> Iterator[Candidate]:
    """The members' scores are affine, whatever scalers each has of its own, so probing finds them."""

    def scores(features: np.ndarray) -> np.ndarray:
        return np.column_stack([member.decision_function(features) for member in members])

    with_scores = replace(source, front=source.front.then(scores))
    return greatest_score(np.eye(len(members)), np.zeros(len(members)), with_scores)


def _side_by_side(members: Sequence[Candidate]) -> Candidate:
    if any(member.scale is None or member.inputs != members[0].inputs for member in members):
        raise UsageError("one-vs-rest over this classifier cannot be converted; use the classifier by itself")
    scales = np.array([member.scale for member in members], float)
    factors = np.rint(scales.max() / scales).astype(np.int64)  # the scales differ by powers of two

    def margins(x: Any) -> Any:
        pairs = np.stack([member.function(x) for member in members])
        return (pairs[:, 1:] - pairs[:, :1]).ravel() * factors

    work = sum(member.work for member in members)
    return members[0]._replace(function=margins, work=work, scale=scales.max())

"""Support-vector classifiers, which vote between each pair of classes."""

from collections.abc import Iterator
from typing import Any

from sklearn.svm import SVC, NuSVC

from ....errors import UsageError
from ....protocol.plan.maps import Pairwise
from ....protocol.plan.plan import Plan
from ...data.dataset import dense
from ...training.integers import SCORE_WORK
from ...training.svm import check_pairs, gaussian_kernel, pairwise_weights
from ..source import Candidate, Source


def accepts(estimator: Any) -> bool:
    """Say whether the estimator is an SVC or a NuSVC."""
    return isinstance(estimator, SVC | NuSVC)


def candidates(estimator: Any, source: Source) -> Iterator[Candidate]:
    """Yield an affine map for a linear kernel, or distances and a table for a Gaussian one."""
    if estimator.kernel not in ("linear", "rbf") or estimator.break_ties:
        raise UsageError("an SVC needs the linear or rbf kernel, and break_ties=False")
    support, classes = dense(estimator.support_vectors_), len(estimator.classes_)
    if estimator.kernel == "linear":
        check_pairs(classes, support.shape[1])
        weights, offsets = pairwise_weights(estimator, support)
        for grid in source.grids():
            plan = Plan(grid.inputs.levels, grid.affine(weights, offsets), Pairwise(classes))
            yield Candidate(grid.inputs, plan, len(weights) * (grid.inputs.length + SCORE_WORK))
        return

    check_pairs(classes, len(support))
    for grid in source.grids(one_step=source.front.even):
        projection, scale, points = grid.embedded(support)
        scores, table = gaussian_kernel(points, estimator._gamma / scale**2, estimator, grid.fineness)
        plan = Plan(grid.inputs.levels, scores, Pairwise(classes), projection, table)
        yield Candidate(grid.inputs, plan, support.size + len(support) * (classes**2 + SCORE_WORK))

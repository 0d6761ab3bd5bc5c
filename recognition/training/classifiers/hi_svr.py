"""Support-vector regression with the histogram-intersection kernel (Sariyanidi et al., section 3.2).

K(x, g) = Σ_i min(x_i, g_i), and min(x, g) = Σ_v [x > v]·[g > v]. So the whole model is a sum of one
function of each input, however many support vectors it has (Maji, Berg and Malik, 2008).

Each function bends at every training value, where a client can find it. So for a table of numbers the steps
[x > v] give way to ramps between knots that depend on no value, and slopes are no finer than is useful.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....arithmetic import ceil_div
from ....errors import UsageError
from ....protocol.plan.maps import Additive, Affine, Table, Values
from ....protocol.plan.plan import Plan
from ...data.queries import narrow
from ...data.vectors import Vectors
from ..fitted import Classifier, Fitted
from ..space import FeatureSpace
from ..svm import MAX_KERNEL_ROWS

COSTS = (0.1, 1, 10)
MARGINS = (0.3, 0.1)
SEARCH_ROWS = 2000
TABLE_BITS = 6
FEW_ROWS, FEW_RAMPS, MANY_RAMPS = 200, 16, 32
"""A column's range is cut into FEW_RAMPS for up to FEW_ROWS examples, and otherwise into MANY_RAMPS."""
COARSENING = 0.1
"""The error that rounding the slopes may add, as a share of the error on held-out rows."""


class _Curves(NamedTuple):
    """For each target: how much each input adds at each level, the mean answer, and the held-out error."""

    slopes: np.ndarray
    means: np.ndarray
    errors: np.ndarray


def _fit(space: FeatureSpace) -> Fitted:
    if len(space.vectors) > MAX_KERNEL_ROWS:
        raise UsageError(f"hi-svr trains on at most {MAX_KERNEL_ROWS:,} examples, not {len(space.vectors):,}")
    return _on_projections(space) if space.reduction else _on_inputs(space)


def _on_inputs(space: FeatureSpace) -> Fitted:
    points, is_table = space.vectors, isinstance(space.examples.card.inputs, Vectors)
    ramps = FEW_RAMPS if len(points) <= FEW_ROWS else MANY_RAMPS
    curves = _curves(space, points, space.levels, ceil_div(space.levels, ramps) if is_table else 1)
    offsets = _offsets(curves.slopes, curves.means, points)

    def plan(fineness: int) -> Plan:
        unit = np.ones(len(curves.means))
        if is_table:
            noise = np.sqrt(points.var(axis=0).sum() / 12) or 1  # what slopes rounded to 1 would add at most
            unit = np.maximum(np.floor(COARSENING * curves.errors / noise / fineness), 1)
        unit = unit[:, None, None]
        slopes = narrow(np.rint(curves.slopes / unit) * unit)
        return Plan(space.levels, Additive(slopes, narrow(_offsets(slopes, curves.means, points))), Values())

    def predict(rows: np.ndarray) -> np.ndarray:
        return _totals(curves.slopes, rows) + offsets

    return Fitted(plan, predict, curves.slopes.size)


def _on_projections(space: FeatureSpace) -> Fitted:
    """Projected values are signed and wide, so each is cut to an index, and each target has its tables."""
    projection, _, points = space.rounded(1)
    assert projection
    least = points.min(axis=0).astype(np.int64)
    shift = max(int((points - least).max()).bit_length() - TABLE_BITS, 0)
    indices = (points - least) >> shift
    curves = _curves(space, indices, 1 << TABLE_BITS, 1)
    slopes = narrow(curves.slopes)
    targets, components = slopes.shape[:2]
    entries = np.pad(slopes.cumsum(axis=2, dtype=np.int64), ((0, 0), (0, 0), (1, 0)))
    floors = entries.min(axis=2, keepdims=True)
    offsets = _offsets(slopes, curves.means, indices) + floors.sum(axis=(1, 2))
    combine = Affine(narrow(np.eye(targets).repeat(components, axis=1)), narrow(offsets))
    scores = Affine(
        np.tile(projection.matrix, (targets, 1)), narrow(np.tile(projection.offsets - least, targets))
    )
    table = Table(shift, narrow((entries - floors).reshape(targets * components, -1)), combine)
    plan = Plan(space.levels, scores, Values(), table=table)
    # The curves were fitted to the integer projection itself, so there is no floating model to differ from.
    return Fitted(lambda fineness: plan, None, 0)


def _ramps(points: np.ndarray, levels: int, width: int) -> Iterator[np.ndarray]:
    """Yield, for each run of `width` levels, the share of it that each input lies above."""
    for knot in range(0, levels - 1, width):
        yield (np.subtract(points, knot, dtype=np.float32) / width).clip(0, 1)


def _curves(space: FeatureSpace, points: np.ndarray, levels: int, width: int) -> _Curves:
    from sklearn.svm import SVR

    kernel = np.zeros((len(points),) * 2, np.float32)
    for ramp in _ramps(points, levels, width):
        if ramp.any():
            kernel += ramp @ ramp.T
    kernel = kernel.astype(float)
    variance = kernel.diagonal().mean() - kernel.mean() or 1
    kernel /= variance

    # A target far outside the card's range would set the scale for all the others.
    targets = space.examples.answers.clip(0, CLASSIFIER.target_steps).T
    duals, means, errors = np.zeros(targets.shape), [], []
    for dual, values in zip(duals, targets, strict=True):
        spread = values.std() or 1
        standard = (values - values.mean()) / spread
        cost, margin, error = _search(kernel, standard, space.examples.subjects, space.options.cost)
        svr = SVR(kernel="precomputed", C=cost, epsilon=margin).fit(kernel, standard)
        dual[svr.support_] = np.ravel(svr.dual_coef_) * spread / variance
        means.append(values.mean() + spread * svr.predict(kernel).mean())
        errors.append(spread * error)
    rises = np.stack([duals @ ramp for ramp in _ramps(points, levels, width)], axis=2)
    slopes = (rises / width).repeat(width, axis=2)[..., : levels - 1]
    return _Curves(slopes, np.array(means), np.array(errors))


def _totals(slopes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return each row's sum of the curves, for each target."""
    ramps = _ramps(rows, slopes.shape[2] + 1, 1)
    return np.sum([ramp @ slopes[..., level].T.astype(float) for level, ramp in enumerate(ramps)], axis=0)


def _offsets(slopes: np.ndarray, means: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the constants that give these slopes the mean answers of the fitted model."""
    return means - _totals(slopes, points).mean(axis=0)


def _search(
    kernel: np.ndarray, values: np.ndarray, subjects: np.ndarray, cost: float | None
) -> tuple[float, float, float]:
    """Return the best cost and margin over three folds that never split a subject, and their RMS error."""
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.svm import SVR

    rows = np.arange(0, len(values), ceil_div(len(values), SEARCH_ROWS))
    folds = np.unique(subjects[rows], return_inverse=True)[1] % 3
    if not folds.any():
        return cost or 1, 0.1, 0
    search = GridSearchCV(
        SVR(kernel="precomputed"),
        {"C": [cost] if cost else COSTS, "epsilon": MARGINS},
        scoring="neg_mean_squared_error",
        cv=PredefinedSplit(folds),
        refit=False,
    ).fit(kernel[np.ix_(rows, rows)], values[rows])
    return search.best_params_["C"], search.best_params_["epsilon"], np.sqrt(-search.best_score_)


CLASSIFIER = Classifier(_fit, thermometer=True, target_steps=1 << 16)

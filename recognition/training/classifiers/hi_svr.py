"""Support-vector regression with the histogram-intersection kernel (Sariyanidi et al., section 3.2).

K(x, g) = Σ_i min(x_i, g_i), and min(x, g) = Σ_v [x > v]·[g > v]. So the whole model is a sum of one
function of each input, however many support vectors it has (Maji, Berg and Malik, 2008).

Each function bends at every training value, where a client can find it. So for a table of numbers, the
steps [x > v] become ramps between evenly spaced knots, and the slopes are rounded as coarsely as the
model's own error allows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....arithmetic import ceil_div
from ....errors import UsageError
from ....protocol.plan.maps import Additive, Affine, Table, Values
from ....protocol.plan.plan import Plan
from ...data.queries import narrow
from ..fitted import Classifier, Fitted
from ..space import FeatureSpace
from ..svm import MAX_KERNEL_ROWS

COSTS = (0.1, 1, 10)
EPSILONS = (0.3, 0.1)
SEARCH_ROWS = 2000
TABLE_BITS = 6
TARGET_STEPS = 1 << 16
FEW_ROWS, FEW_RAMPS, MANY_RAMPS = 200, 16, 32
"""A column's range is cut into FEW_RAMPS for up to FEW_ROWS examples, and otherwise into MANY_RAMPS."""
COARSENING = 0.1
"""Rounding the slopes may add this error, as a share of the error on held-out rows."""


class _Curves(NamedTuple):
    """A model as a sum of one curve for each input. Each field has an entry for each target."""

    slopes: (
        np.ndarray
    )  # how much the answer rises as an input passes each level: (targets, inputs, levels − 1)
    means: np.ndarray  # the mean answer on the training rows
    errors: np.ndarray  # the RMS error on held-out rows


class _Setting(NamedTuple):
    """An SVR's C and ε, and the RMS error that they gave on held-out rows."""

    cost: float
    epsilon: float
    error: float


def _fit(space: FeatureSpace) -> Fitted:
    if len(space.vectors) > MAX_KERNEL_ROWS:
        raise UsageError(f"hi-svr trains on at most {MAX_KERNEL_ROWS:,} examples, not {len(space.vectors):,}")
    return _on_projections(space) if space.reduction else _on_inputs(space)


def _on_inputs(space: FeatureSpace) -> Fitted:
    """Fit a curve to each input, which a query sends in a thermometer code."""
    points, is_table = space.vectors, space.examples.is_table
    ramps = FEW_RAMPS if len(points) <= FEW_ROWS else MANY_RAMPS
    ramp_width = ceil_div(space.levels, ramps) if is_table else 1
    curves = _fit_curves(space, points, space.levels, ramp_width)
    offsets = _offsets(curves.slopes, curves.means, points)

    def plan(fineness: int) -> Plan:
        slopes = narrow(_coarse_slopes(curves, points, fineness) if is_table else curves.slopes)
        return Plan(space.levels, Additive(slopes, narrow(_offsets(slopes, curves.means, points))), Values())

    def predict(rows: np.ndarray) -> np.ndarray:
        return _totals(curves.slopes, rows) + offsets

    return Fitted(plan, predict, curves.slopes.size)


def _coarse_slopes(curves: _Curves, points: np.ndarray, fineness: int) -> np.ndarray:
    """Round each target's slopes to multiples of the largest unit that adds little to its error."""
    error_of_unit_one = np.sqrt(points.var(axis=0).sum() / 12) or 1
    units = np.maximum(np.floor(COARSENING * curves.errors / error_of_unit_one / fineness), 1)
    units = units[:, None, None]
    return np.rint(curves.slopes / units) * units


def _on_projections(space: FeatureSpace) -> Fitted:
    """Fit a curve to each projected value. Those are signed and wide, so the curves become look-up tables."""
    projection, _, points = space.rounded(1)
    assert projection
    least = points.min(axis=0).astype(np.int64)
    shift = max(int((points - least).max()).bit_length() - TABLE_BITS, 0)
    indices = (points - least) >> shift
    curves = _fit_curves(space, indices, 1 << TABLE_BITS, ramp_width=1)

    # Each target has tables of its own, so the projection is repeated for each.
    targets = len(curves.means)
    matrix = np.tile(projection.matrix, (targets, 1))
    offsets = np.tile(projection.offsets - least, targets)
    plan = Plan(
        space.levels, Affine(matrix, narrow(offsets)), Values(), table=_tables(curves, indices, shift)
    )
    # The curves were fitted to the integer projection itself, so there is no floating model to differ from.
    return Fitted(lambda fineness: plan, None, 0)


def _tables(curves: _Curves, indices: np.ndarray, shift: int) -> Table:
    """Return a table of each curve's heights, and the map that adds up each target's tables."""
    slopes = narrow(curves.slopes)
    targets, components, _ = slopes.shape
    heights = np.insert(slopes.cumsum(axis=2, dtype=np.int64), 0, 0, axis=2)
    # A table's entries cannot be negative, so each curve is raised and the offset makes up for it.
    lowest = heights.min(axis=2, keepdims=True)
    entries = (heights - lowest).reshape(targets * components, -1)
    offsets = _offsets(slopes, curves.means, indices) + lowest.sum(axis=(1, 2))
    sums = np.eye(targets).repeat(components, axis=1)
    return Table(shift, narrow(entries), Affine(narrow(sums), narrow(offsets)))


def _ramps(points: np.ndarray, levels: int, width: int) -> Iterator[np.ndarray]:
    """Yield, for each run of `width` levels, the share of it that each input lies above."""
    for knot in range(0, levels - 1, width):
        yield (np.subtract(points, knot, dtype=np.float32) / width).clip(0, 1)


def _kernel_matrix(points: np.ndarray, levels: int, ramp_width: int) -> np.ndarray:
    """Return the kernel of each pair of points. With ramps of one level, it is the histogram intersection."""
    kernel = np.zeros((len(points), len(points)), np.float32)
    for ramp in _ramps(points, levels, ramp_width):
        if ramp.any():
            kernel += ramp @ ramp.T
    return kernel.astype(float)


def _fit_curves(space: FeatureSpace, points: np.ndarray, levels: int, ramp_width: int) -> _Curves:
    """Fit an SVR to each target, and add up its support vectors' ramps into a curve for each input."""
    from sklearn.svm import SVR

    # The kernel and the targets are scaled to unit variance, so that C and ε mean the same on all data.
    kernel = _kernel_matrix(points, levels, ramp_width)
    variance = (kernel.diagonal().mean() - kernel.mean()) or 1
    kernel /= variance
    # A target far outside the card's range would set the scale for all the others.
    targets = space.examples.answers.clip(0, TARGET_STEPS).T
    duals, means, errors = np.zeros(targets.shape), [], []
    for dual, values in zip(duals, targets, strict=True):
        spread = values.std() or 1
        standardised = (values - values.mean()) / spread
        cost, epsilon, error = _search(kernel, standardised, space.examples.subjects, space.options.cost)
        svr = SVR(kernel="precomputed", C=cost, epsilon=epsilon).fit(kernel, standardised)
        dual[svr.support_] = np.ravel(svr.dual_coef_) * spread / variance
        means.append(values.mean() + spread * svr.predict(kernel).mean())
        errors.append(spread * error)

    rises = np.stack([duals @ ramp for ramp in _ramps(points, levels, ramp_width)], axis=2)
    slopes = (rises / ramp_width).repeat(ramp_width, axis=2)[..., : levels - 1]
    return _Curves(slopes, np.array(means), np.array(errors))


def _totals(slopes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return each row's sum of the curves, for each target."""
    targets, _, steps = slopes.shape
    totals = np.zeros((len(rows), targets))
    for level, above in enumerate(_ramps(rows, levels=steps + 1, width=1)):
        totals += above @ slopes[..., level].T.astype(float)
    return totals


def _offsets(slopes: np.ndarray, means: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the constants that give these slopes the mean answers of the fitted model."""
    return means - _totals(slopes, points).mean(axis=0)


def _search(kernel: np.ndarray, values: np.ndarray, subjects: np.ndarray, cost: float | None) -> _Setting:
    """Return the best setting over three folds that never split a subject."""
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.svm import SVR

    rows = np.arange(0, len(values), ceil_div(len(values), SEARCH_ROWS))
    folds = np.unique(subjects[rows], return_inverse=True)[1] % 3
    if not folds.any():  # there is only one subject
        return _Setting(cost or 1, epsilon=0.1, error=0)
    search = GridSearchCV(
        SVR(kernel="precomputed"),
        {"C": [cost] if cost else COSTS, "epsilon": EPSILONS},
        scoring="neg_mean_squared_error",
        cv=PredefinedSplit(folds),
        refit=False,
    ).fit(kernel[np.ix_(rows, rows)], values[rows])
    return _Setting(search.best_params_["C"], search.best_params_["epsilon"], np.sqrt(-search.best_score_))


CLASSIFIER = Classifier(_fit, thermometer=True, target_steps=TARGET_STEPS)

"""Support-vector regression with the histogram-intersection kernel (Sariyanidi et al., section 3.2).

K(x, g) = Σ_i min(x_i, g_i), and min(x, g) = Σ_v [x > v]·[g > v]. So the whole model is a sum of one
function of each input, however many support vectors it has (Maji, Berg and Malik, 2008).
"""

from itertools import product

import numpy as np

from ...errors import UsageError
from ...protocol.plan.maps import Additive, Affine
from ...protocol.plan.plan import Plan, Table
from ...protocol.plan.spec import Values
from ..data.queries import narrow
from .classifiers import MAX_KERNEL_ROWS, Space

COSTS = (0.1, 1, 10)
MARGINS = (0.3, 0.1)
SEARCH_ROWS = 2000
TABLE_BITS = 6


def intersection_svr(space: Space) -> Plan:
    projection, _, points = space.exact
    if projection is None:
        steps, offsets = _fit(space, points, space.levels)
        return Plan(space.levels, Additive(steps, narrow(offsets)), Values())

    # Projected values are signed and wide, so each is cut to an index, and each target has its tables.
    least = points.min(axis=0).astype(np.int64)
    shift = max(int((points - least).max()).bit_length() - TABLE_BITS, 0)
    steps, offsets = _fit(space, (points - least) >> shift, 1 << TABLE_BITS)
    targets, components = steps.shape[:2]
    entries = np.pad(steps.cumsum(axis=2, dtype=np.int64), ((0, 0), (0, 0), (1, 0)))
    floors = entries.min(axis=2, keepdims=True)
    combine = Affine(
        narrow(np.eye(targets).repeat(components, axis=1)), narrow(offsets + floors.sum(axis=(1, 2)))
    )
    scores = Affine(
        np.tile(projection.matrix, (targets, 1)), narrow(np.tile(projection.offsets - least, targets))
    )
    table = Table(shift, narrow((entries - floors).reshape(targets * components, -1)), combine)
    return Plan(space.levels, scores, Values(), table=table)


def intersection_kernel(points: np.ndarray, levels: int) -> np.ndarray:
    kernel = np.zeros((len(points),) * 2, np.float32)  # exact, since a sum is below 2^24
    for level in range(min(levels - 1, int(points.max()))):
        above = (points > level).astype(np.float32)
        kernel += above @ above.T
    return kernel.astype(float)


def _fit(space: Space, points: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """For each target: the integer step that each input adds at each level, and an offset."""
    from sklearn.svm import SVR

    if len(points) > MAX_KERNEL_ROWS:
        raise UsageError(f"hi-svr trains on at most {MAX_KERNEL_ROWS:,} examples, not {len(points):,}")
    kernel = intersection_kernel(points, levels)
    variance = kernel.diagonal().mean() - kernel.mean() or 1
    kernel /= variance
    duals, means = np.zeros(space.examples.answers.T.shape), []
    for dual, values in zip(duals, space.examples.answers.T, strict=True):
        spread = values.std() or 1
        standard = (values - values.mean()) / spread
        cost, margin = _search(kernel, standard, space.examples.subjects, space.options.cost)
        svr = SVR(kernel="precomputed", C=cost, epsilon=margin).fit(kernel, standard)
        dual[svr.support_] = np.ravel(svr.dual_coef_) * spread / variance
        means.append(values.mean() + spread * svr.predict(kernel).mean())
    steps = narrow(np.stack([duals @ (points > level) for level in range(levels - 1)], axis=2))
    shares = np.stack([(points > level).mean(axis=0) for level in range(levels - 1)], axis=1)
    return steps, np.array(means) - (steps * shares).sum(axis=(1, 2))


def _search(
    kernel: np.ndarray, values: np.ndarray, subjects: np.ndarray, cost: float | None
) -> tuple[float, float]:
    """The cost and margin with the least squared error over three folds that never split a subject."""
    from sklearn.svm import SVR

    rows = np.arange(0, len(values), -(-len(values) // SEARCH_ROWS))
    folds = np.unique(subjects[rows], return_inverse=True)[1] % 3
    if not folds.any():
        return cost or 1, 0.1
    errors = dict.fromkeys(product([cost] if cost else COSTS, MARGINS), 0.0)
    for fold in np.unique(folds):
        train, test = rows[folds != fold], rows[folds == fold]
        seen, unseen = kernel[np.ix_(train, train)], kernel[np.ix_(test, train)]
        for trial in errors:
            svr = SVR(kernel="precomputed", C=trial[0], epsilon=trial[1]).fit(seen, values[train])
            errors[trial] += np.square(svr.predict(unseen) - values[test]).sum()
    return min(errors, key=errors.__getitem__)

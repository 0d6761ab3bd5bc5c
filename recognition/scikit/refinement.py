"""Measuring each conversion of an estimator against the estimator, and taking the first that is faithful."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...errors import UsageError
from ...text import some
from ..training import agreement
from .source import Candidate, Source

FEWEST_ROWS, MOST_ROWS = 200, 10_000
BATCH = 20
NEAR_POINTS = 1000
LEAST_NEAR = 0.98
"""Points near X may fall this short when nothing does better, since some are made to lie on ties."""


class Measured(NamedTuple):
    """A candidate, with the shares of X and of the points near it that it answers as the estimator does."""

    candidate: Candidate
    on_rows: float
    nearby: float


def refine(
    candidates: Iterable[Candidate], predict: Callable[[np.ndarray], np.ndarray], source: Source
) -> Measured:
    """Return the first candidate that agrees with `predict`, which gives class indices."""
    samples, trials = source.samples, []
    rows = near = on_rows = on_near = np.zeros(0)
    for candidate in _within_limits(candidates):
        if not trials:
            rows = samples[agreement.sample(len(samples), candidate.work, FEWEST_ROWS, MOST_ROWS)]
            starts = agreement.sample(NEAR_POINTS, candidate.work, FEWEST_ROWS, NEAR_POINTS) % len(rows)
            near = agreement.nearby(rows[starts], samples)
            on_rows, on_near = predict(rows), predict(near)
        share = _share(candidate, rows, on_rows)
        if trials and share < min(trials[0].on_rows, agreement.WANTED):
            continue
        trial = Measured(candidate, share, _share(candidate, near, on_near))
        # A sample vouches for the rows that were not measured only if it does clearly better.
        wanted = agreement.WANTED if len(rows) == len(samples) else (1 + agreement.WANTED) / 2
        if min(trial.on_rows, trial.nearby) >= wanted:
            return trial
        if trials and _passes(trials[0]) and trial.nearby <= trials[0].nearby:
            break  # what is left is ties, which no precision mends
        trials = [max([*trials, trial], key=lambda t: (t.on_rows >= agreement.WANTED, t.on_rows + t.nearby))]
    (best,) = trials
    if not _passes(best):
        raise UsageError(
            f"at best the converted model agrees with the estimator on {best.on_rows:.1%} of X and "
            f"{best.nearby:.1%} of points near it, short of {agreement.WANTED:.1%}: {_cause(best, source)}"
        )
    return best


def _passes(trial: Measured) -> bool:
    return trial.on_rows >= agreement.WANTED and trial.nearby >= LEAST_NEAR


def _within_limits(candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """Yield the candidates until one is past a limit of the protocols. The first must be within them."""
    remaining = iter(candidates)
    yield next(remaining)
    with suppress(UsageError):
        yield from remaining


def _share(candidate: Candidate, rows: np.ndarray, expected: np.ndarray) -> float:
    """Return the share of the rows on which the candidate agrees. A hopeless one is not measured on all."""
    vectors, seen, misses = candidate.inputs.rounded(rows), 0, 0
    while seen < len(rows) and misses <= (1 - LEAST_NEAR) * len(rows):
        batch = slice(seen, 2 * seen + BATCH)
        agreed = agreement.matches(candidate.plan, vectors[batch], expected[batch])
        seen, misses = seen + len(agreed), misses + np.count_nonzero(~agreed)
    return float(1 - misses / seen)


def _cause(best: Measured, source: Source) -> str:
    inputs = best.candidate.inputs
    if source.levels or source.limits:
        return f"{inputs.levels:,} levels over this range are too coarse; raise `levels` or narrow `range`"
    if inputs.clipped:
        names = some([inputs.column_name(column) for column in inputs.clipped], 3)
        return (
            f"the far values in {names} do not fit the `levels`; clip them, take logarithms, or give `range`"
        )
    rounding = f"it turns on differences finer than {inputs.levels:,} `levels`; scale or regularise it"
    return f"{best.candidate.caveat}; or else {rounding}" if best.candidate.caveat else rounding
